// The two dynamic masks: each query block of each KV head keeps k = max(1, floor(keep * n)) of the
// n key blocks, chosen uniformly.
//
// Drawing n scores for each row would cost n^2. Instead a head shuffles its key blocks once, and
// each row keeps k consecutive entries of that shuffle, from a random offset. Every row is still a
// uniform k-subset, and the keys that it keeps of any set are counted with two prefix sums.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/workload/tokens.hpp"

namespace ringcast {

class Random;

// The rows that hold tokens of one block. A block that is split between runs may have several
// pieces.
struct BlockPiece {
  Index block;
  Range rows;
};

class BlockMap {
 public:
  static constexpr Index kSmallestVariableBlock = 128;

  // `block` is the size of uniform blocks, or the mean size of variable ones.
  BlockMap(Index tokens, Index block, bool variable, double keep, Random& random);

  // Block b is the tokens from edges[b] to edges[b + 1].
  [[nodiscard]] const std::vector<Index>& query_edges() const { return query_edges_; }
  [[nodiscard]] const std::vector<Index>& key_edges() const { return key_edges_; }

  [[nodiscard]] bool keeps(Index query_block, Index key_block) const;
  [[nodiscard]] Index kept_per_row() const { return kept_; }
  [[nodiscard]] double kept_share() const {
    return static_cast<double>(kept_) / static_cast<double>(position_.size());
  }

  // Counts, for each query block, how many of the given keys it sees.
  class KeyCounts {
   public:
    KeyCounts(const BlockMap& map, std::span<const Run> keys);
    [[nodiscard]] Index seen_by(Index query_block) const;
    [[nodiscard]] const BlockMap& map() const { return *map_; }
    [[nodiscard]] const std::vector<BlockPiece>& pieces() const { return pieces_; }

   private:
    const BlockMap* map_;
    std::vector<BlockPiece> pieces_;
    std::vector<Index> before_;  // Prefix sums of the keys, over blocks in shuffled order.
  };

 private:
  std::vector<Index> query_edges_;
  std::vector<Index> key_edges_;
  std::vector<Index> position_;  // Each key block's position in the shuffle.
  std::vector<Index> offset_;    // The position at which each query block's kept blocks start.
  Index kept_;
};

std::vector<BlockPiece> block_pieces(std::span<const Index> edges, std::span<const Run> runs);

}  // namespace ringcast
