// Lowers one attention call to the kernels and copies that sim/kernels/call_plan.hpp plans for it.
// Where kernels share query rows, their outputs are merged by log-sum-exp, and where they share
// rows backward, their gradients are added.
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

RowSet rows_of(std::span<const Run> runs);

// Maps each row to itself, between tensors that start at the given rows.
RowMap map_of(const RowSet& set, Index first_from = 0, Index first_to = 0);

// Gives queries that see no key their output, or their gradient.
void clear_queries(const FusedAttention& form, const RowSet& rows, std::vector<Primitive>& into);

// Joins the span to the last one where it continues it.
void append_rows(RowMap& rows, RowSpan span);

}  // namespace ringcast::runtime
