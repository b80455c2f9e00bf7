// Reports a deadlock.
#pragma once

#include <span>

#include "sim/engine/rank.hpp"

namespace ringcast {

// Call when no event is left. If any task is unfinished, throws an InputError that says which ranks
// wait, and for what.
[[gnu::noinline]] void check_finished(std::span<const RankState> ranks, Tick now);

}  // namespace ringcast
