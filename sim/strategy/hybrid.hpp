#pragma once

#include "sim/strategy/distribution.hpp"

namespace ringcast {

// Hybrid context parallelism: each document runs on a ring just large enough for it, or on one
// rank, in rounds with a barrier between them. Moving tokens to their ranks is not included.
std::unique_ptr<Distribution> distribute_hybrid(const Problem& problem);

}  // namespace ringcast
