#include "sim/planning/launch.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "sim/planning/candidates.hpp"
#include "sim/scenario/legality.hpp"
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

const LaunchTemplate& template_for(const Job& job) {
  static const LaunchTemplate kPlain{
      .settings = {{{}, "{ringcast_flags}"}},
      .notes = {
          {{}, "The library has no settings of its own for this; these are ringcast's keys."}}};
  for (const LaunchTemplate& form : job.library->launch) {
    if (form.condition.holds(job)) return form;
  }
  return kPlain;
}

// Fills in a library's template for one kind of layer.
class TemplateFiller {
 public:
  TemplateFiller(const Scenario& scenario, const Job& job, Reach reach = Reach::full)
      : scenario_(scenario), job_(job), reach_(reach) {}

  [[nodiscard]] std::vector<std::string> fill(std::span<const LaunchLine> lines) const {
    std::vector<std::string> filled;
    for (const LaunchLine& line : lines) {
      if (!line.condition.holds(job_)) continue;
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
    if (const Fact* fact = find_fact(name)) return fact->of(job_);
    if (name == "ringcast_flags") return ringcast_flags(scenario_);
    if (name == "dense_mask_size") return describe(Bytes{job_.mask.tokens * job_.mask.tokens});
    if (name == "layer_kind") return std::string(name_of(reach_));
    for (const LaunchLine& line : template_for(job_).words.find(name)->second) {
      if (line.condition.holds(job_)) return fill(line);
    }
    return {};
  }

  const Scenario& scenario_;
  const Job& job_;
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

void add_step_settings(const Scenario& scenario, const StepEstimate& step, Launch& launch) {
  const LaunchTemplate& form = template_for(scenario.job);
  if (step.training().recompute == Recompute::full && step.training().model) {
    std::ranges::move(TemplateFiller(scenario, scenario.job).fill(form.recompute_settings),
                      std::back_inserter(launch.settings));
  }
  for (const LayerKind& kind : std::span(step.kinds).subspan(1)) {
    const auto notes_for = [&](const Scenario& layer) {
      return TemplateFiller(layer, layer.job, kind.reach).fill(template_for(layer.job).layer_notes);
    };
    if (auto notes = notes_for(kind.prediction.scenario); notes != notes_for(scenario)) {
      std::ranges::move(notes, std::back_inserter(launch.notes));
    }
  }
}

Launch layer_launch(const Scenario& scenario, const Job& job) {
  const LaunchTemplate& form = template_for(job);
  const TemplateFiller filler(scenario, job);
  Launch launch{form.framework.empty() ? job.library->title : form.framework,
                filler.fill(form.settings), filler.fill(form.environment), filler.fill(form.notes)};
  std::ranges::transform(launch.environment, launch.environment.begin(), quoted_variable);
  return launch;
}

// Goes back for as long as a version accepts the split and is launched in the same way.
std::size_t least_version_index(const Scenario& scenario) {
  const Library& library = *scenario.job.library;
  std::size_t least = library.version_index;
  if (least == 0) return least;
  const Settings settings = settings_of(scenario);
  const Launch launch = layer_launch(scenario, scenario.job);
  for (; least > 0; --least) {
    const auto job =
        with_version(settings, scenario.machine, scenario.job, library.versions[least - 1]);
    if (!job) break;
    const Launch earlier = layer_launch(scenario, *job);
    if (earlier.settings != launch.settings || earlier.environment != launch.environment) break;
  }
  return least;
}

}  // namespace

Launch launch_settings(const Scenario& scenario, const StepEstimate* step) {
  Launch launch = layer_launch(scenario, scenario.job);
  std::size_t least = least_version_index(scenario);
  if (step != nullptr) {
    add_step_settings(scenario, *step, launch);
    for (const LayerKind& kind : std::span(step->kinds).subspan(1)) {
      least = std::max(least, least_version_index(kind.prediction.scenario));
    }
  }
  const Library& library = *scenario.job.library;
  launch.least_version = library.versions[least];
  if (library.versions.size() > 1) {
    launch.notes.push_back(fmt::format("This needs {} {} or later, and is predicted for {}.",
                                       library.title, launch.least_version, library.version));
  }
  return launch;
}

Json to_json(const Launch& launch) {
  return {{"framework", launch.framework},
          {"settings", launch.settings},
          {"environment", launch.environment},
          {"notes", launch.notes},
          {"least_version", launch.least_version}};
}

}  // namespace ringcast
