#include "sim/workload/block_map.hpp"

#include <numeric>

#include "sim/support/random.hpp"

namespace ringcast {
namespace {

std::vector<Index> uniform_edges(Index tokens, Index block) {
  std::vector<Index> edges;
  for (Index edge = 0; edge < tokens; edge += block) edges.push_back(edge);
  edges.push_back(tokens);
  return edges;
}

// Every block gets the least size. The remaining tokens are divided at uniformly random cuts.
std::vector<Index> variable_edges(Index tokens, Index mean, Random& random) {
  const Index blocks = std::max<Index>(1, tokens / mean);
  // LongCA-bench's least size is 128. A smaller mean needs a smaller least size.
  const Index least =
      mean < BlockMap::kSmallestVariableBlock ? (mean + 1) / 2 : BlockMap::kSmallestVariableBlock;
  std::vector<Index> edges(blocks, 0);
  for (Index b = 1; b < blocks; ++b) edges[b] = random.between(0, tokens - blocks * least);
  std::sort(edges.begin(), edges.end());
  for (Index b = 1; b < blocks; ++b) edges[b] += b * least;
  edges.push_back(tokens);
  return edges;
}

}  // namespace

BlockMap::BlockMap(Index tokens, Index block, bool variable, double keep, Random& random)
    : query_edges_(variable ? variable_edges(tokens, block, random) : uniform_edges(tokens, block)),
      key_edges_(variable ? variable_edges(tokens, block, random) : query_edges_),
      position_(key_edges_.size() - 1),
      offset_(position_.size()),
      // The allowance keeps 0.29 x 100 from rounding down to 28.
      kept_(std::max<Index>(
          1, static_cast<Index>(keep * static_cast<double>(position_.size()) + 1e-9))) {
  std::iota(position_.begin(), position_.end(), 0);
  random.shuffle(position_);
  for (Index& offset : offset_) offset = random.between(0, std::ssize(position_) - 1);
}

bool BlockMap::keeps(Index query_block, Index key_block) const {
  const Index ahead = position_[key_block] - offset_[query_block];
  return (ahead < 0 ? ahead + std::ssize(position_) : ahead) < kept_;
}

BlockMap::KeyCounts::KeyCounts(const BlockMap& map, std::span<const Run> keys)
    : map_(&map),
      pieces_(block_pieces(map.key_edges_, keys)),
      before_(map.position_.size() + 1, 0) {
  for (const BlockPiece& piece : pieces_) {
    before_[map.position_[piece.block] + 1] += piece.rows.size();
  }
  std::partial_sum(before_.begin(), before_.end(), before_.begin());
}

Index BlockMap::KeyCounts::seen_by(Index query_block) const {
  const Index blocks = std::ssize(map_->position_);
  const Index begin = map_->offset_[query_block];
  const Index end = begin + map_->kept_;
  return (end <= blocks ? before_[end] : before_[blocks] + before_[end - blocks]) - before_[begin];
}

std::vector<BlockPiece> block_pieces(std::span<const Index> edges, std::span<const Run> runs) {
  std::vector<BlockPiece> pieces;
  for (const Run& run : runs) {
    Index block = std::upper_bound(edges.begin(), edges.end(), run.first) - edges.begin() - 1;
    for (; edges[block] <= run.last(); ++block) {
      const Range rows = run.within({edges[block], edges[block + 1]}).rows();
      if (rows.empty()) continue;
      if (!pieces.empty() && pieces.back().block == block && pieces.back().rows.end == rows.begin) {
        pieces.back().rows.end = rows.end;
      } else {
        pieces.push_back({block, rows});
      }
    }
  }
  return pieces;
}

}  // namespace ringcast
