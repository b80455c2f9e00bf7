#pragma once

#include <span>
#include <vector>

#include "sim/workload/tokens.hpp"

// Cuts a mask down to the tokens that one kernel call holds. Runs of stride 1 must be in token
// order; striped runs must all have one stride.
namespace ringcast {

// Appends the part of `slice` between the two sets of runs, in their row numbers. Pieces that
// together form one slice are joined, so a zigzag shard's own causal mask is one triangle.
void cut_slice(const Slice& slice, std::span<const Run> queries, std::span<const Run> keys,
               std::vector<Slice>& local);

std::vector<Slice> cut(std::span<const Slice> mask, std::span<const Run> queries,
                       std::span<const Run> keys);

// Returns the union of `ranges`, as sorted disjoint ranges.
std::vector<Range> united(std::vector<Range> ranges);

// The keys that any of `queries` sees, in order, as disjoint ranges.
std::vector<Range> visible_keys(std::span<const Slice> mask, std::span<const Run> queries);

}  // namespace ringcast
