#pragma once

#include "calibration/measurement.hpp"
#include "sim/costs/profile.hpp"
#include "sim/topology/cluster.hpp"

namespace ringcast {

// Sets each "gpu." and "ringcast." parameter that the probes of `ringcast-run measure` determine.
void fit_probes(const std::vector<ProbeMeasurement>& probes, const Gpu& gpu, Profile& fitted);

}  // namespace ringcast
