#include "sim/workload/block_dealing.hpp"

#include <numeric>

#include "sim/support/units.hpp"
#include "sim/workload/cut.hpp"

namespace ringcast {
namespace {

std::vector<Index> key_blocks_seen(std::span<const Slice> mask, Index block, Index blocks) {
  std::vector<std::vector<Range>> seen(blocks);
  for (const Slice& slice : mask) {
    for (Index i = slice.queries.begin / block; i * block < slice.queries.end; ++i) {
      const Range keys = slice.keys_of(slice.queries.within({i * block, (i + 1) * block}));
      seen[i].push_back({keys.begin / block, ceil_div(keys.end, block)});
    }
  }
  std::vector<Index> counts(blocks);
  for (Index i = 0; i < blocks; ++i) {
    for (const Range range : united(std::move(seen[i]))) counts[i] += range.size();
  }
  return counts;
}

}  // namespace

std::vector<Runs> deal_blocks(std::span<const Slice> mask, Index tokens, Index block, int shards) {
  const Index blocks = round_up(ceil_div(tokens, block), shards);
  const std::vector<Index> loads = key_blocks_seen(mask, block, blocks);
  std::vector<Index> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return loads[a] > loads[b]; });

  std::vector<Index> owners(blocks);
  for (Index place = 0; place < blocks; ++place) {
    const bool goes_back = place / shards % 2 == 1;
    owners[order[place]] = goes_back ? shards - 1 - place % shards : place % shards;
  }
  std::vector<Runs> dealt(shards);
  for (Index i = 0; i < blocks; ++i) {
    append_run(dealt[owners[i]], Run{i * block, block}.within({0, tokens}));
  }
  return dealt;
}

}  // namespace ringcast
