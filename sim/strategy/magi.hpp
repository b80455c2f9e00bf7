#pragma once

#include "sim/strategy/distribution.hpp"

namespace ringcast {

// MagiAttention: equal chunks of tokens, dealt out so that every rank gets the same number of them
// and nearly the same mask area, followed by staged attention.
std::unique_ptr<Distribution> distribute_magi(const Problem& problem);

}  // namespace ringcast
