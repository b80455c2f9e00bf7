#pragma once

#include <span>

#include "calibration/fit/fit.hpp"

namespace ringcast {

// The domains that the observations cover, as changes to their GPUs' profiles; a library's is under
// "". `errors` are their relative errors when left out of the fit, or empty to record none.
Profiles domains_of(std::span<const Observation> observations, std::span<const double> errors);

}  // namespace ringcast
