#pragma once

#include <optional>
#include <string>
#include <vector>

#include "calibration/measurement.hpp"
#include "sim/result/prediction.hpp"

namespace ringcast {

// A measurement of attention, with its keys resolved.
struct MeasuredRun {
  RunMeasurement row;
  Scenario scenario;
  // Its source's GPU count or, where the source has only one, its length.
  std::string group;

  [[nodiscard]] const std::string& gpu() const { return scenario.machine.cluster.profile; }

  [[nodiscard]] PassPrediction predict_with(const Profile& profile) const;

  // Predicted over measured time. Where only a mean rate was published, the rates' inverse ratio.
  [[nodiscard]] double time_ratio(Seconds time, FlopRate rate_per_gpu) const {
    return row.time ? time / *row.time : row.rate_per_gpu->value / rate_per_gpu.value;
  }

  // Why no GPU could have run this fast, if that is so.
  [[nodiscard]] std::optional<std::string> impossibility() const;
};

std::vector<MeasuredRun> resolve_runs(const std::vector<RunMeasurement>& rows);

// Runs `work`, and puts `place` in front of an InputError that does not name it already.
void at_row(const std::string& place, const std::function<void()>& work);

// The same machine at other costs. `profile` must outlive it.
inline Machine priced_by(Machine machine, const Profile& profile) {
  machine.profile = {std::shared_ptr<void>(), &profile};
  return machine;
}

}  // namespace ringcast
