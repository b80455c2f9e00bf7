// PyTorch's processing-time round robin (ptrr), which balances a block mask over shards.
#pragma once

#include <span>
#include <vector>

#include "sim/workload/tokens.hpp"

namespace ringcast {

// The side of a block of FlexAttention's mask, in tokens.
inline constexpr Index kFlexBlock = 128;

// Sorts the query blocks by the number of key blocks that they see, most first, and deals them out
// one to a shard, reversing the direction each round. A shard keeps its blocks in token order.
// Blocks of padding complete the last round.
std::vector<Runs> deal_blocks(std::span<const Slice> mask, Index tokens, Index block, int shards);

}  // namespace ringcast
