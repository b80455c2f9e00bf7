#pragma once

#include <map>

#include "sim/strategy/part.hpp"

namespace ringcast {

// The heads that member `index` of `groups` works on. With fewer heads than groups, one is shared.
// Where the groups do not divide the heads, the first members take one more than the others.
inline Range head_share(Range heads, int groups, int index) {
  const Index count = heads.size();
  if (count < groups) {
    const Index first = heads.begin + count * index / groups;
    return {first, first + 1};
  }
  const auto first_of = [&](Index member) {
    return heads.begin + count / groups * member + std::min(member, count % groups);
  };
  return {first_of(index), first_of(index + 1)};
}

constexpr bool splits_unevenly(Index heads, int groups) {
  return heads > groups && heads % groups != 0;
}

// Token sets that name no token, for buffers whose rows are not in token order. Operations point
// into it.
class UnnamedRows {
 public:
  const TokenSet& operator()(Index rows) {
    return sets_.try_emplace(rows, rows, Runs{}).first->second;
  }

 private:
  std::map<Index, TokenSet> sets_;
};

// Ulysses' all-to-all with unequal parts. A tensor is transposed so that each KV head's group of
// heads lies together, the groups go to their members, and a second transpose restores token order.
// Each exchange blocks.
class UnevenHeads {
 public:
  UnevenHeads(Builder& builder, Group group, const TokenSet& shard, int kv_heads,
              UnnamedRows& unnamed)
      : builder_(builder), group_(group), shard_(shard), kv_heads_(kv_heads), unnamed_(unnamed) {}

  // From all heads of this member's piece to its own heads of the whole shard, and back.
  View to_heads(const View& piece);
  View to_tokens(const View& share, const View& form);

 private:
  [[nodiscard]] Range own_heads() const;
  View allocate_by_head(const View& whole, int kv_heads);
  void exchange(const View& of_piece, const View& of_share, const TokenSet& piece, bool to_heads);

  Builder& builder_;
  Group group_;
  const TokenSet& shard_;
  int kv_heads_;
  UnnamedRows& unnamed_;
};

}  // namespace ringcast
