#pragma once

#include <span>
#include <vector>

#include "sim/support/ranks.hpp"
#include "sim/workload/slice.hpp"

// Megatron-LM's scheduler for hybrid context parallelism. A document gets the smallest power of
// two of ranks that holds it, and costs length^2 / ranks on each. Rounds are filled until their
// ranks' loads agree within 5%.
namespace ringcast {

// Neighbouring members that run some documents together, one after another.
struct Crew {
  Group members;
  std::vector<std::size_t> documents;
};

using Round = std::vector<Crew>;

std::vector<Round> plan_rounds(std::span<const Range> documents, int members, Index rank_tokens);

}  // namespace ringcast
