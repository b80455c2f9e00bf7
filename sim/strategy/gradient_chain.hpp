#pragma once

#include <optional>

#include "sim/strategy/ring_order.hpp"
#include "sim/strategy/sums.hpp"

namespace ringcast {

// Carries each block's dKV round the ring, one step behind the block, and finally to its owner.
// Where the next member does not attend to the block, the sum so far goes home at once.
class GradientChain {
 public:
  GradientChain(Builder& builder, const Habits& habits, const RingOrder& order, const Kv& own);

  // Adds this member's part, valid on `keys`, to the step's dKV and passes it on.
  void advance(int step, const std::optional<Kv>& part, const TokenSet* keys);

  // This member's own dKV.
  Kv finish();

 private:
  [[nodiscard]] bool carries(int member, int block) const;
  [[nodiscard]] DataType wire_type(int step) const;
  std::optional<Kv> collect();
  void hop(int from_step, int to_step, const std::optional<Kv>& carried, bool outer);

  Builder& builder_;
  const Habits& habits_;
  const RingOrder& order_;
  Kv form_;
  GradientSum<Kv> home_;
  Ticket ticket_;
  std::optional<Kv> sent_;
  std::optional<Kv> arriving_;
  std::optional<Kv> homecoming_;
};

}  // namespace ringcast
