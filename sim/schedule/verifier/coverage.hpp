// Judges sums against the mask. A token's sum is right if each token that the mask pairs it with is
// in exactly one term; the others may be in any number, since the kernels mask them out.
//
// The tokens that are in no term, or in several, are found once for each sum. A run of rows is then
// wrong if a slice of the mask reaches from it to one of those.
#pragma once

#include "sim/schedule/verifier/range_index.hpp"
#include "sim/schedule/verifier/token_lists.hpp"
#include "sim/schedule/verifier/values.hpp"

namespace ringcast::verifier {

struct Shortfall {
  Index token;
  int head;
  std::string text;  // Such as "lacks key 12".
};

class Coverage {
 public:
  Coverage(const Mask& mask, const Shape& shape, const Declarations& declarations,
           const Values& values, TokenLists& lists);

  // Whether `row` is all that `role` must be for `tokens`. Each cell must name its head, even a
  // constant one. An lse is judged as its output is.
  std::optional<Shortfall> judge(Role role, RowId row, const Run& tokens);

 private:
  using Miscounts = RangeIndex<Run>;

  // The terms that one head must find all its partners in.
  struct Demand {
    int head;
    int kv_head;
    std::string whose;  // Which of the head's sums it is, if there are several.
    std::vector<Term> terms;
    const Miscounts* miscounts;
  };
  using Demands = std::vector<Demand>;
  struct Pair {
    Index own;
    Index partner;
  };

  Demands demands_of(Role role, const Row& row);
  void demand_latent(Role role, SumId sum, Demands& demands);
  void demand_queries(const Demand& whole, Demands& demands);
  void demand(Demand made, bool of_keys, Demands& demands);
  Miscounts count(const std::vector<const TokenSet*>& sets, Index tokens);

  [[nodiscard]] std::optional<Pair> reach_by_slices(const Run& tokens, const Miscounts& miscounts,
                                                    bool of_keys) const;
  [[nodiscard]] std::optional<Pair> reach_by_blocks(const Run& tokens, const Demand& demand,
                                                    bool of_keys) const;
  std::string explain(const Demand& demand, Index partner, bool of_keys);

  const Mask& mask_;
  int kv_heads_;
  int group_;  // Query heads for each KV head.
  const Declarations& declarations_;
  const Values& values_;
  TokenLists& lists_;
  RangeIndex<Slice> by_query_;
  RangeIndex<Slice> by_key_;  // Transposed.
  std::map<std::pair<Role, RowId>, Demands> demands_;
  std::map<std::pair<Index, std::vector<const TokenSet*>>, Miscounts> miscounts_;
};

}  // namespace ringcast::verifier
