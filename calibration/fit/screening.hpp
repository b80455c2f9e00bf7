// Keeps timings that show a fault, or a mistake in a row, from becoming costs.
#pragma once

#include "calibration/data/measurement.hpp"
#include "calibration/fit/fit.hpp"

namespace ringcast {

struct FlaggedRow {
  std::string place;
  std::string reason;
};

// Fits the observations that plausible parameters explain, and moves the others to `flagged`:
//  - a kernel that is over twice as slow or fast as timings of the same kind on the same GPU,
//  - rows that push a parameter to a bound that marks a fault,
//  - slow collectives that drag the fit away from others that ran as fast as expected,
//  - a row that the fit misses by far more than its noise,
//  - all that are left, if the fit still misses half of them by over five times their noise.
Fit fit_explicable(std::vector<Observation>& observations, const Profiles& priors,
                   std::vector<FlaggedRow>& flagged, const Progress& progress = {});

}  // namespace ringcast
