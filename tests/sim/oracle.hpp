#pragma once

#include <set>
#include <vector>

#include "sim/support/random.hpp"
#include "tests/helpers.hpp"

// Masks by their predicates, token by token, sharing no code with the slices.
namespace ringcast::test {

class Oracle {
 public:
  explicit Oracle(const Mask& mask) : mask_(mask), spec_(mask.spec()) {
    for (const Range document : mask.documents()) {
      start_.insert(start_.end(), document.size(), document.begin);
    }
  }

  [[nodiscard]] bool allows(Index i, Index j, int kv_head = 0) const {
    using enum MaskKind;
    const Index behind = i + spec_.kv_tokens - spec_.tokens - j;
    const auto same = [&] { return start_[i] == start_[j]; };
    switch (spec_.kind) {
      case full:
        return true;
      case causal:
        return behind >= 0;
      case full_sliding_window:
        return std::abs(behind) <= spec_.window;
      case causal_sliding_window:
        return behind >= 0 && behind <= spec_.window;
      case full_document:
        return same();
      case causal_document:
        return same() && j <= i;
      case full_sliding_window_document:
        return same() && std::abs(i - j) <= spec_.window;
      case causal_sliding_window_document:
        return same() && j <= i && i - j <= spec_.window;
      case share_question:
        return j <= i && (same() || start_[j] == 0);
      case causal_blockwise:
        return j <= i && (same() || start_[i] == start_.back());
      case global_sliding:
        return std::abs(behind) <= spec_.window || std::min(i, j) < spec_.global_tokens;
      case prefix_lm_causal:
        return j <= i || j < spec_.prefix;
      case prefix_lm_document:
        return same() && (j <= i || j - start_[j] < spec_.prefix);
      case block_causal_document:
        return same() && j / spec_.block <= i / spec_.block;
      default:
        const BlockMap& map = mask_.block_maps()[kv_head];
        return map.keeps(block_of(map.query_edges(), i), block_of(map.key_edges(), j));
    }
  }

 private:
  static Index block_of(const std::vector<Index>& edges, Index token) {
    return std::count_if(edges.begin(), edges.end(), [&](Index edge) { return edge <= token; }) - 1;
  }

  const Mask& mask_;
  MaskSpec spec_;
  std::vector<Index> start_;  // Of each token's document.
};

inline std::vector<Index> tokens_of(const Runs& runs) {
  std::vector<Index> tokens;
  for (const Run& run : runs) {
    for (Index i = 0; i < run.count; ++i) tokens.push_back(run.first + i * run.stride);
  }
  return tokens;
}

// The mask keys of a small problem, with odd lengths.
inline std::string random_mask_keys(MaskKind kind, Random& random) {
  std::string documents;
  Index tokens = 0;
  for (Index left = random.between(1, 5); left > 0; --left) {
    const Index length = random.between(1, 18);
    documents += fmt::format("{},", length);
    tokens += length;
  }
  return fmt::format(
      "mask={} tokens={} documents={} window={} prefix={} global_tokens={} block={} keep=0.{} "
      "seed={}",
      name_of(kind), tokens, documents, random.between(0, 12), random.between(0, 12),
      random.between(0, 6), random.between(1, 9), random.between(1, 9), random.between(0, 999));
}

}  // namespace ringcast::test
