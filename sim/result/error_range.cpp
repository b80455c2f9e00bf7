#include "sim/result/error_range.hpp"

#include <cmath>

namespace ringcast {

void add_error_ranges(Prediction& prediction) {
  const Machine& machine = prediction.scenario.machine;
  const auto value = [&](std::string_view name) { return machine.profile->at(name).value; };
  const auto width_of = [&](Activity activity, std::string_view fitted) {
    const bool assumed = std::any_of(
        prediction.evidence.begin(), prediction.evidence.end(), [&](const Evidence& item) {
          return item.activity == activity && item.basis == Basis::assumed;
        });
    return value(fitted) + (assumed ? value("error.assumed") : 0);
  };
  const double doublings =
      std::log2(std::max(1.0, machine.gpus / std::max(1.0, value("error.largest_job"))));
  const double reach = 1 + value("error.per_doubling") * doublings;

  const auto add_range = [&](PassPrediction& pass) {
    double width = 0;
    for (const Activity activity : all_of<Activity>()) {
      const char* fitted = activity == Activity::attention ? "error.attention" : "error.overhead";
      width += pass.breakdown.at(static_cast<std::size_t>(activity)) / pass.time *
               width_of(activity, machine.gpus == 1 ? "error.kernel" : fitted);
    }
    pass.low_time = pass.time / std::exp(width * reach);
    pass.high_time = pass.time * std::exp(width * reach);
  };
  add_range(prediction.forward);
  if (prediction.backward) add_range(*prediction.backward);
  add_range(prediction.total);
}

}  // namespace ringcast
