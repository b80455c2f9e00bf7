#include "runtime/program/slicing.hpp"

#include "runtime/program/block_gather.hpp"
#include "sim/workload/cut.hpp"

namespace ringcast::runtime {
namespace {

// Carries out the plan's sums for the tensors on one side of a call.
class SummedTensors {
 public:
  explicit SummedTensors(RowSums plan) : plan_(std::move(plan)) {}

  [[nodiscard]] const RowSet& covered() const { return plan_.covered; }

  // With `lse`, the tensor is an output, to be merged rather than added.
  void include(const MaskedCall& call, const Tensor& tensor, const Tensor* lse = nullptr) {
    const Index rows = plan_.span.size();
    if (rows == 0) return;
    Sum& sum = sums_.emplace_back(tensor, call.scratch_like(tensor, DataType::fp32, rows));
    if (lse != nullptr) sum.lse = {*lse, call.scratch_like(*lse, DataType::fp32, rows)};
  }

  void after_kernel(std::size_t index, std::vector<Primitive>& into) const {
    const RowSums::Step& step = plan_.steps[index];
    const RowMap opened = map_of(step.opened, 0, plan_.span.begin);
    const RowMap added = map_of(step.added, 0, plan_.span.begin);
    const RowMap closed = map_of(step.closed, plan_.span.begin, 0);
    for (const auto& [real, wide, lse] : sums_) {
      if (!opened.empty()) into.emplace_back(CopyRows{real, wide, opened});
      if (lse) {
        const auto& [real_lse, wide_lse] = *lse;
        if (!opened.empty()) into.emplace_back(CopyRows{real_lse, wide_lse, opened});
        if (!added.empty()) into.emplace_back(MergeRows{real, real_lse, wide, wide_lse, added});
        if (!closed.empty()) into.emplace_back(MergeRows{wide, wide_lse, real, real_lse, closed});
      } else {
        if (!added.empty()) into.emplace_back(CopyRows{real, wide, added, Write::add});
        if (!closed.empty()) into.emplace_back(CopyRows{wide, real, closed, Write::add});
      }
    }
  }

 private:
  struct Sum {
    Sum(const Tensor& real, const Tensor& wide) : real(real), wide(wide) {}
    Tensor real;  // What the kernels write.
    Tensor wide;  // Its sum, in fp32.
    std::optional<std::pair<Tensor, Tensor>> lse;
  };

  RowSums plan_;
  std::vector<Sum> sums_;
};

}  // namespace

RowSet rows_of(std::span<const Run> runs) {
  std::vector<Range> ranges;
  for (const Run& run : runs) ranges.push_back(run.rows());
  RowSet set;
  for (const Range rows : united(std::move(ranges))) set.include(rows);
  return set;
}

RowMap map_of(const RowSet& set, Index first_from, Index first_to) {
  RowMap rows;
  for (const Range range : set.ranges()) {
    rows.push_back({range.begin - first_from, range.begin - first_to, range.size()});
  }
  return rows;
}

Tensor MaskedCall::scratch_like(const Tensor& like, DataType type, Index rows) const {
  Tensor made{{}, type, like.batch, like.heads, like.dim};
  made.address = scratch(made.row_bytes() * rows);
  return made;
}

void append_rows(RowMap& rows, RowSpan span) {
  if (!rows.empty() && rows.back().from + rows.back().count == span.from &&
      rows.back().to + rows.back().count == span.to) {
    rows.back().count += span.count;
  } else {
    rows.push_back(span);
  }
}

void clear_queries(const FusedAttention& form, const RowSet& rows, std::vector<Primitive>& into) {
  if (rows.empty()) return;
  const bool backward = form.pass == Pass::backward;
  into.emplace_back(FillRows{backward ? form.dq : form.out, map_of(rows)});
  if (backward) return;
  into.emplace_back(FillRows{form.lse, map_of(rows), -std::numeric_limits<float>::infinity()});
}

std::vector<Primitive> lower_attention(const MaskedCall& call) {
  const MaskKind kind = call.mask.spec().kind;
  if (is_block_sparse(kind)) return gather_blocks(call);
  const FusedAttention& form = call.form;
  std::vector<PlannedKernel> kernels = plan_kernels(
      cut(call.mask.slices(), call.queries, call.keys), form.pass, has_documents(kind));

  std::vector<Primitive> primitives;
  std::vector<SummedTensors> sides{SummedTensors(plan_sums(kernels, &KernelSegment::queries))};
  clear_queries(form, rows_of(call.queries) - sides.front().covered(), primitives);
  if (call.backward()) {
    sides.front().include(call, form.dq);
    SummedTensors& keys = sides.emplace_back(plan_sums(kernels, &KernelSegment::keys));
    const RowMap unseen = map_of(rows_of(call.keys) - keys.covered());
    for (const Tensor& gradient : {form.dk, form.dv}) {
      keys.include(call, gradient);
      if (!unseen.empty()) primitives.emplace_back(FillRows{gradient, unseen});
    }
  } else {
    sides.front().include(call, form.out, &form.lse);
  }
  for (std::size_t index = 0; index < kernels.size(); ++index) {
    FusedAttention kernel = form;
    kernel.plan = std::move(kernels[index]);
    primitives.emplace_back(std::move(kernel));
    for (const SummedTensors& side : sides) side.after_kernel(index, primitives);
  }
  return primitives;
}

}  // namespace ringcast::runtime
