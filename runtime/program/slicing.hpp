// Runs any mask on a fused kernel that knows only rectangles and bands.
//
// A static mask's slices become the segments of as few kernels as will take them. Where slices
// share query rows, their results are merged by log-sum-exp, and where they share key rows, their
// gradients are added; both in fp32, and on the shared rows alone. For a block-sparse mask, the
// keys of each query block are gathered into one segment.
#pragma once

#include <functional>

#include "runtime/device/primitive.hpp"

namespace ringcast::runtime {

struct MaskedCall {
  const Mask& mask;
  Runs queries;  // In the rows of the tensors.
  Runs keys;
  int first_kv_head;
  Index gather_budget;
  FusedAttention form;                    // With the pass and the whole tensors, and no segments.
  std::function<Address(Bytes)> scratch;  // Lasts as long as the call.

  [[nodiscard]] bool backward() const { return form.pass == Pass::backward; }
  // A dense tensor with the heads of `like`.
  [[nodiscard]] Tensor scratch_like(const Tensor& like, DataType type, Index rows) const;
};

std::vector<Primitive> lower_attention(const MaskedCall& call);

// The kernels for some tight slices, each with only its band and segments set.
std::vector<FusedAttention> batch_slices(std::vector<Slice> slices, Pass pass, bool ragged);

// Joins the span to the last one where it continues it.
void append_rows(RowMap& rows, RowSpan span);

}  // namespace ringcast::runtime
