#include "sim/planning/launch.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "sim/planning/candidates.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

// The split as ringcast's own flags, one a line.
std::string ringcast_flags(const Scenario& scenario) {
  std::string flags;
  for (const auto& [key, value] : scenario.keys) {
    if (key != "gpus" && std::ranges::count(planned_keys(), key) == 0) continue;
    std::string name(key);
    std::ranges::replace(name, '_', '-');
    flags += fmt::format("--{} {}\n", name, value);
  }
  return flags;
}

// Fills in a library's template for one kind of layer.
class TemplateFiller {
 public:
  TemplateFiller(const LaunchTemplate& form, const Scenario& scenario, Reach reach = Reach::full)
      : form_(form), scenario_(scenario), reach_(reach) {}

  [[nodiscard]] std::vector<std::string> fill(std::span<const LaunchLine> lines) const {
    std::vector<std::string> filled;
    for (const LaunchLine& line : lines) {
      if (!line.condition.holds(scenario_.job)) continue;
      const std::string text = fill(line);
      for (const std::string_view part : split(text, "\n")) filled.emplace_back(part);
    }
    return filled;
  }

 private:
  [[nodiscard]] std::string fill(const LaunchLine& line) const {
    return fill_in(line.text, [&](std::string_view name) { return value_of(name); });
  }

  [[nodiscard]] std::string value_of(std::string_view name) const {
    const Job& job = scenario_.job;
    if (const Fact* fact = find_fact(name)) return fact->of(job);
    if (name == "ringcast_flags") return ringcast_flags(scenario_);
    if (name == "dense_mask_size") return describe(Bytes{job.mask.tokens * job.mask.tokens});
    if (name == "layer_kind") return std::string(name_of(reach_));
    for (const LaunchLine& line : form_.words.find(name)->second) {
      if (line.condition.holds(job)) return fill(line);
    }
    return {};
  }

  const LaunchTemplate& form_;
  const Scenario& scenario_;
  Reach reach_;
};

// NAME=value, in such a form that a shell takes all of it as text.
std::string quoted_variable(const std::string& variable) {
  constexpr std::string_view kPlain =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_=.,:/+-";
  if (variable.find_first_not_of(kPlain) == std::string::npos) return variable;
  std::string quoted = "'";
  for (const char c : variable) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

void add_step_settings(const LaunchTemplate& form, const Scenario& scenario,
                       const StepEstimate& step, Launch& launch) {
  if (step.training().recompute == Recompute::full && step.training().model) {
    std::ranges::move(TemplateFiller(form, scenario).fill(form.recompute_settings),
                      std::back_inserter(launch.settings));
  }
  for (const LayerKind& kind : std::span(step.kinds).subspan(1)) {
    const auto notes =
        TemplateFiller(form, kind.prediction.scenario, kind.reach).fill(form.layer_notes);
    if (notes != TemplateFiller(form, scenario, kind.reach).fill(form.layer_notes)) {
      launch.notes.insert(launch.notes.end(), notes.begin(), notes.end());
    }
  }
}

}  // namespace

Launch launch_settings(const Scenario& scenario, const StepEstimate* step) {
  const Library& library = *scenario.job.library;
  const LaunchTemplate plain{
      .framework = library.title,
      .settings = {{{}, "{ringcast_flags}"}},
      .notes = {
          {{}, "The library has no settings of its own for this; these are ringcast's keys."}}};
  const auto found = std::ranges::find_if(library.launch, [&](const LaunchTemplate& form) {
    return form.condition.holds(scenario.job);
  });
  const LaunchTemplate& form = found != library.launch.end() ? *found : plain;

  const TemplateFiller filler(form, scenario);
  Launch launch{form.framework, filler.fill(form.settings), filler.fill(form.environment),
                filler.fill(form.notes)};
  std::ranges::transform(launch.environment, launch.environment.begin(), quoted_variable);
  if (step != nullptr) add_step_settings(form, scenario, *step, launch);
  return launch;
}

Json to_json(const Launch& launch) {
  return {{"framework", launch.framework},
          {"settings", launch.settings},
          {"environment", launch.environment},
          {"notes", launch.notes}};
}

}  // namespace ringcast
