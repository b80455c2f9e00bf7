#pragma once

#include <memory>

#include "sim/schedule/builder.hpp"
#include "sim/schedule/steps.hpp"
#include "sim/strategy/implementation.hpp"

namespace ringcast {

// Each communicator has a stream of its own, as in PyTorch.
inline constexpr Stream kMainStream = 0;
inline constexpr Stream kSecondStream = 1;
inline constexpr Stream kCollectiveStream = 2;
inline constexpr Stream kInnerKvStream = 3;
inline constexpr Stream kOuterKvStream = 4;
inline constexpr Stream kInnerGradientStream = 5;
inline constexpr Stream kOuterGradientStream = 6;

// What one rank holds of the problem. The caller owns every buffer.
struct Tensors {
  View q;
  Kv kv;
  int first_kv_head = 0;
  Partial result;  // Set by the forward pass, which may leave the log-sum-exp to an inner part.
  View dout;
  View dq;  // Set, with dkv, by the backward pass.
  Kv dkv;

  [[nodiscard]] Range kv_heads() const { return {first_kv_head, first_kv_head + kv.k.heads}; }
};

// One rank's share of a strategy, or of a layer of one: parts wrap each other.
class Part {
 public:
  Part(Builder& builder, const Habits& habits) : builder_(builder), habits_(habits) {}
  Part(const Part&) = delete;
  Part(Part&&) = delete;
  Part& operator=(const Part&) = delete;
  Part& operator=(Part&&) = delete;
  virtual ~Part() = default;

  virtual Steps forward(Tensors& tensors) = 0;
  // Also releases the log-sum-exp and whatever else the forward pass saved.
  virtual Steps backward(Tensors& tensors) = 0;

 protected:
  [[nodiscard]] Builder& builder() const { return builder_; }
  [[nodiscard]] const Habits& habits() const { return habits_; }

 private:
  Builder& builder_;
  const Habits& habits_;
};

}  // namespace ringcast
