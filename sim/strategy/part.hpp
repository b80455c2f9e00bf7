#pragma once

#include <memory>

#include "sim/schedule/builder.hpp"
#include "sim/schedule/sections.hpp"
#include "sim/strategy/habits.hpp"
#include "sim/strategy/streams.hpp"

namespace ringcast {

// What all of a job's attention calls have in common.
struct AttentionSetup {
  const Mask* mask;
  Kernel kernel;
  int v_head_dim;
  // If so, what travels and is held as `kv` is the compressed vector and the keys' rotary part, and
  // each call first expands them.
  bool is_latent;
};

// What one rank holds of the problem. The caller owns every buffer.
struct Tensors {
  const AttentionSetup* setup = nullptr;
  View q;
  Kv kv;
  Range kv_heads;  // Of the unsharded problem.
  Partial result;  // Set by the forward pass, which may leave the log-sum-exp to an inner part.
  View dout;
  View dq;  // Set, with dkv, by the backward pass.
  Kv dkv;

  // The form of the attention of `queries`, not yet in any buffer.
  [[nodiscard]] Partial result_for(const View& queries) const {
    Partial form{queries.as(queries.type), queries.as(DataType::fp32)};
    form.out.dim = static_cast<std::int16_t>(setup->v_head_dim);
    form.lse.dim = 1;
    return form;
  }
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

  virtual Sections forward(Tensors& tensors) = 0;
  // Also releases the log-sum-exp and whatever else the forward pass saved.
  virtual Sections backward(Tensors& tensors) = 0;

 protected:
  [[nodiscard]] Builder& builder() const { return builder_; }
  [[nodiscard]] const Habits& habits() const { return habits_; }

 private:
  Builder& builder_;
  const Habits& habits_;
};

}  // namespace ringcast
