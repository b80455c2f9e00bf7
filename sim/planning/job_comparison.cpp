#include "sim/planning/job_comparison.hpp"

#include "sim/planning/job_space.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

constexpr std::size_t kCausesNamed = 2;
// A cause is named only if it loses this share of what the largest cause does.
constexpr double kLeastCause = 0.25;

double kernel_share(const StepEstimate& step) {
  const TimeSpent& spent = step.simulated->busiest().time;
  return (spent[Spent::attention] + spent[Spent::matmul] + spent[Spent::elementwise] +
          spent[Spent::optimizer]) /
         spent.total();
}

std::vector<std::string> extra_savings(const Training& slower, const Training& faster) {
  const auto rank = [](Recompute recompute) {
    using enum Recompute;
    constexpr std::array kOrder{none, selective, dense, full};
    return std::ranges::find(kOrder, recompute) - kOrder.begin();
  };
  std::vector<std::string> savings;
  if (rank(slower.recompute) > rank(faster.recompute))
    savings.push_back(fmt::format("recompute {}", name_of(slower.recompute)));
  for (const Offload offload : slower.offloads) {
    if (!faster.offloads.contains(offload))
      savings.push_back(fmt::format("offload {}", name_of(offload)));
  }
  return savings;
}

}  // namespace

std::string describe_layout(const Scenario& scenario) {
  std::string text = describe(scenario.degrees);
  if (scenario.degrees.context == 1) return text;
  Split split = scenario.job.split;
  split.tensor_parallel = 1;
  return text + "; " + describe(split);
}

std::string describe_habits(const Scenario& scenario) {
  const Training& training = *scenario.training;
  std::string text =
      fmt::format("batch {}, sharding {}", scenario.job.shape.batch, name_of(training.sharding));
  if (scenario.degrees.expert > 1) text += fmt::format(", {} dispatch", name_of(training.dispatch));
  if (scenario.degrees.tensor > 1 && training.framework->overlaps.contains(Overlap::tensor) &&
      !training.overlaps.contains(Overlap::tensor))
    text += ", no tensor overlap";
  if (training.compile) text += ", compile";
  if (scenario.job.is_prefill()) return text;
  text += fmt::format(", recompute {}", name_of(training.recompute));
  for (const Offload offload : training.offloads)
    text += fmt::format(", offload {}", name_of(offload));
  if (training.loss_chunks > 1) text += fmt::format(", {} loss chunks", training.loss_chunks);
  if (const auto& type = training.gradient_type;
      type && *type != training.framework->gradient_types.front())
    text += fmt::format(", {} gradients", name_of(*type));
  return text;
}

std::string why_slower(const StepEstimate& slower, const StepEstimate& faster) {
  const auto lost = [&](Spent kind) {
    return slower.simulated->busiest().time[kind] - faster.simulated->busiest().time[kind];
  };
  std::vector<Spent> kinds = all_of<Spent>();
  std::ranges::stable_sort(kinds, std::greater(), lost);
  if (lost(kinds.front()) < faster.time / 10000) return "It takes the same time.";
  std::vector<std::string> causes;
  for (const Spent kind : std::span(kinds).first(kCausesNamed)) {
    if (lost(kind) >= lost(kinds.front()) * kLeastCause)
      causes.push_back(fmt::format("{} more on {}", describe(lost(kind)), describe(kind)));
  }
  const std::vector<std::string> savings = extra_savings(slower.training(), faster.training());
  return fmt::format(
      "It {}spends {}.",
      savings.empty() ? "" : fmt::format("needs {} to fit, and ", list_words(savings, "and")),
      list_words(causes, "and"));
}

double difference_error(const StepEstimate& a, const StepEstimate& b) {
  const Profile& profile = *a.scenario().machine.profile;
  const double kernels = (kernel_share(a) + kernel_share(b)) / 2;
  return kernels * profile.at("error.attention_difference").value +
         (1 - kernels) * profile.at("error.overhead_difference").value;
}

}  // namespace ringcast
