#include "sim/planning/step_range.hpp"

#include <cmath>

#include "sim/planning/step_evidence.hpp"
#include "sim/support/statistics.hpp"

namespace ringcast {
namespace {

// Nine in ten values of a normal distribution lie within this many standard deviations.
constexpr double kNineInTen = 1.645;

// Given room, PyTorch's allocator was seen to hold up to 1.22 times the peak. Above this share of
// the GPU's memory, it may run out of that room.
constexpr double kCrowdedShare = 0.8;

bool has_experts(const StepEstimate& step) { return step.training().model->experts() > 0; }

double base_error(const StepEstimate& step, const Profile& profile) {
  const Evidence own = judge_framework(own_steps_use(step.scenario()), profile);
  const bool is_like_own = std::ranges::all_of(own.excursions, [](const Excursion& excursion) {
    return excursion.parameter == "error.step_doubling";
  });
  const char* parameter = step.scenario().degrees.gpus() == 1 ? "error.kernel"
                          : is_like_own && !has_experts(step) ? "error.step_calibrated"
                                                              : "error.step";
  return std::max(profile.at(parameter).value, own.own_error);
}

// Other packs would change attention's mean time, and which packs meet in a step. Both estimates
// come from the same packs, so the larger stands for the two.
double step_sampling_error(const StepEstimate& step) {
  if (step.scenario().pack_origin.sampling.areas.empty()) return 0;
  const PassPrediction& layer = step.kinds.front().prediction.total;
  const double of_attention =
      (share_of(step, Spent::attention) + share_of(step, Spent::context_parallel)) *
      layer.sampling_error / layer.time.count();
  const std::vector<double>& times = step.simulated->step_seconds;
  if (times.size() < 2 || step.scenario().pack_origin.sampling.stratified) return of_attention;
  const double mean = mean_of(times);
  const auto count = static_cast<double>(times.size());
  double squares = 0;
  for (const double time : times) squares += (time - mean) * (time - mean);
  return std::max(of_attention, kNineInTen * std::sqrt(squares / (count - 1) / count) / mean);
}

void set_step_range(StepEstimate& step, double error) {
  step.low_time = step.time * std::exp(-error);
  step.high_time = step.time * std::exp(error);
}

// PyTorch's allocator then stops the GPU in each step, to hand back its cache and try again.
void allow_for_full_memory(StepEstimate& step, const Profile& profile) {
  const Scenario& scenario = step.scenario();
  const double share = static_cast<double>(step.needed_memory.value) /
                       static_cast<double>(scenario.machine.cluster.gpu.memory.value);
  if (!step.fits || scenario.job.is_prefill() || !step.training().framework->stalls_when_full ||
      share < kCrowdedShare)
    return;
  const Seconds slowed = step.time * std::exp(profile.at("error.step_full_memory").value);
  step.high_time = std::max(step.high_time, slowed);
  step.notes.push_back(
      fmt::format("The memory is over {:.0f}% full, so PyTorch's allocator may slow the step. The "
                  "range allows for that, and plan --headroom {:.0f}% avoids it.",
                  100 * kCrowdedShare, 100 * (1 - kCrowdedShare)));
}

}  // namespace

StepError step_error(const StepEstimate& step, const Profile& profile) {
  StepError error{base_error(step, profile), step_sampling_error(step),
                  judge_framework(framework_use(step.scenario()), profile)};
  double of_kernels = 0;  // Attention's two passes are taken to err alike.
  for (auto& [evidence, share] : judge_costs(step, profile)) {
    const double added = share * evidence.added_error(profile);
    if (evidence.scope <= Scope::backward_kernels) {
      of_kernels += added;
    } else {
      error.rest = std::hypot(error.rest, added);
    }
    error.costs.push_back(std::move(evidence));
  }
  error.rest = std::hypot(error.rest, of_kernels,
                          share_of(step, Spent::host) * profile.at("error.step_host").value);
  if (step.training().offloads.contains(Offload::optimizer)) {
    error.rest = std::hypot(
        error.rest, share_of(step, Spent::offload) * profile.at("error.step_offload").value);
  }
  return error;
}

void add_step_range(StepEstimate& step, const Profile& profile) {
  if (!step.time_is_simulated()) {
    const PassPrediction& layer = step.kinds.front().prediction.total;
    return set_step_range(step,
                          step.attention / step.time * std::log(layer.high_time / layer.time));
  }
  StepError error = step_error(step, profile);
  const double added = std::hypot(error.rest, error.framework.added_error(profile));
  set_step_range(step, std::hypot(error.base, added));
  step.evidence = std::move(error.costs);
  if (has_experts(step)) {
    const double slower = std::max(error.base, profile.at("error.step_experts").value);
    step.high_time = step.time * std::exp(std::hypot(slower, added));
    step.evidence.push_back(
        {"the experts", std::max(error.framework.basis, Basis::published), "balanced routing",
         Scope::whole,
         fmt::format("real steps with experts take up to {:.1f} times as long", std::exp(slower))});
  }
  const Seconds with_slow_host =
      step.simulated->busiest().launching * std::exp(profile.at("error.step_host").value);
  if (with_slow_host > step.high_time) {
    step.high_time = with_slow_host;
    step.notes.emplace_back(
        "The kernels are short, so a slow host would set the time. The range allows for that.");
  }
  allow_for_full_memory(step, profile);
  step.evidence.insert(step.evidence.begin(), std::move(error.framework));
}

}  // namespace ringcast
