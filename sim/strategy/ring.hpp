#pragma once

#include <optional>

#include "sim/strategy/kernel_call.hpp"
#include "sim/strategy/sums.hpp"
#include "sim/strategy/tour.hpp"

namespace ringcast {

// Queries stay, and KV blocks tour the group: Ring P2P, or LoongTrain's double ring if the window
// is smaller than the group.
class Ring final : public Part {
 public:
  Ring(Builder& builder, const Habits& habits, const Sharding& sharding, Range kv_heads,
       Group group, Seating seating);

  Steps forward(Tensors& tensors) override;
  Steps backward(Tensors& tensors) override;

 private:
  Steps backward_along(Tensors& tensors, GradientSum<View>& dq);
  Steps backward_reversed(Tensors& tensors, GradientSum<View>& dq);
  // Adds the block's dQ to the sum, and gives its dKV.
  Kv attend_backward(const Tensors& tensors, const AttentionCall& call, GradientSum<View>& dq);

  Tour tour_;
  std::optional<Kv> last_block_;  // Where a reversed backward pass starts.
};

}  // namespace ringcast
