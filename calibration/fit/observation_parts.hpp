// What the observations of kernels, collectives and runs have in common.
#pragma once

#include "calibration/data/run.hpp"
#include "calibration/fit/fit.hpp"

namespace ringcast {

// Numbers the distinct keys as they come, and deals them out to the folds in turn.
class FoldDealer {
 public:
  std::string fold_of(const std::string& key) {
    return std::to_string(seen_.try_emplace(key, seen_.size()).first->second % kFolds);
  }

 private:
  static constexpr std::size_t kFolds = 5;
  std::map<std::string, std::size_t> seen_;
};

inline Observation observation_of(const Measurement& row, const Machine& machine,
                                  std::string fold) {
  return {row.place,  machine.cluster.profile, machine.cluster.gpu,
          row.source, row.published,           std::move(fold)};
}

inline Observation observation_of(const MeasuredRun& run, std::string fold) {
  Observation row = observation_of(run.row, run.scenario.machine, std::move(fold));
  row.explain_miss = [&run](const Profile& profile) {
    return run.explain_miss(run.predict_with(profile, false).pass(run.row.pass));
  };
  return row;
}

// The parameters of the links that a job on the whole machine uses.
std::vector<Freedom> link_freedoms(const Machine& machine, bool sends, double spread);

}  // namespace ringcast
