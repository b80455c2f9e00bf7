#pragma once

#include <span>

#include "sim/engine/rank.hpp"

namespace ringcast {

// Once nothing more can happen, throws an InputError that says who waits for whom, if anyone does.
[[gnu::noinline]] void check_finished(std::span<const RankState> ranks, Tick now);

}  // namespace ringcast
