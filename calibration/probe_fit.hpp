#pragma once

#include "calibration/fit/screening.hpp"

namespace ringcast {

struct ProbeFit {
  Profile changes;
  std::set<std::string> at_bounds;
  std::vector<FlaggedRow> flagged;  // Rows that gave a value which no working GPU has.
};

// The parameters that the probes of `ringcast-run measure` determine.
ProbeFit fit_probes(const std::vector<ProbeMeasurement>& probes, const Gpu& gpu);

}  // namespace ringcast
