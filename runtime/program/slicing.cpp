#include "runtime/program/slicing.hpp"

#include <map>

#include "runtime/program/row_set.hpp"
#include "sim/workload/cut.hpp"

namespace ringcast::runtime {
namespace {

// cuDNN has other kernels for decoding, and no backward pass for them.
constexpr Index kFewestDenseRows = 16;

// cuDNN skips tiles only for a causal edge that runs through a corner: either one forward, and the
// first backward. Any other band costs its whole rectangle, which made a two-sided window of 1K 25
// times slower. So the rows and keys beyond the edge's ends become slices of their own.
void cut_at_corners(std::vector<Slice>& slices, Pass pass) {
  const std::size_t count = slices.size();
  for (std::size_t i = 0; i < count; ++i) {
    Slice edged = slices[i];
    if (!edged.cuts_late_keys()) continue;
    const Index first_key = edged.queries.begin + edged.highest;
    const Index last_row = edged.keys.end - edged.highest;
    const bool starts_in_corner = first_key == edged.keys.begin;
    if (last_row < edged.queries.end && (!starts_in_corner || edged.cuts_early_keys())) {
      slices.push_back(Slice{{last_row, edged.queries.end}, edged.keys, edged.lowest}.tightened());
      edged.queries.end = last_row;
    }
    if (pass == Pass::backward && !starts_in_corner) {
      slices.push_back(
          Slice{edged.queries, {edged.keys.begin, first_key}, edged.lowest}.tightened());
      edged.keys.begin = first_key;
    }
    slices[i] = edged.tightened();
  }
  std::erase_if(slices, [](const Slice& slice) { return slice.queries.empty(); });
}

// A square's diagonal runs through both corners, so it can join either kind of batch.
Band band_of(const Slice& slice, bool squares_from_end) {
  const Index more_keys = slice.keys.size() - slice.queries.size();
  Band band;
  band.from_end = slice.cuts_late_keys() && (more_keys > 0 || (more_keys == 0 && squares_from_end));
  const Index diagonal = slice.keys.begin - slice.queries.begin + (band.from_end ? more_keys : 0);
  if (slice.cuts_late_keys()) band.after = slice.highest - diagonal;
  if (slice.cuts_early_keys()) band.before = diagonal - slice.lowest;
  return band;
}

bool needs_ragged(const Slice& slice) {
  return std::min(slice.queries.size(), slice.keys.size()) < kFewestDenseRows ||
         (slice.cuts_early_keys() && slice.queries.size() > slice.keys.size());
}

// Follows one side of a call through its kernels. A kernel overwrites its rows of the real
// tensors, so a row that several write is summed in fp32 meanwhile, and joins the last one's.
class SharedRows {
 public:
  SharedRows(std::span<const FusedAttention> kernels, Range Segment::*side)
      : own_(kernels.size()), later_(kernels.size()) {
    RowSet shared;
    for (auto i = std::ssize(kernels) - 1; i >= 0; --i) {
      for (const Segment& segment : kernels[i].segments) include(own_[i], segment.*side);
      later_[i] = own_[i] & covered_;
      shared += later_[i];
      covered_ += own_[i];
    }
    if (!shared.empty()) span_ = {shared.begin()->lower(), shared.rbegin()->upper()};
  }

  [[nodiscard]] const RowSet& covered() const { return covered_; }

  // With `lse`, the tensor is an output, to be merged rather than added.
  void follow(const MaskedCall& call, const Tensor& tensor, const Tensor* lse = nullptr) {
    if (span_.empty()) return;
    Sum& sum = sums_.emplace_back(tensor, call.scratch_like(tensor, DataType::fp32, span_.size()));
    if (lse != nullptr) sum.lse = {*lse, call.scratch_like(*lse, DataType::fp32, span_.size())};
  }

  void after_kernel(std::size_t index, std::vector<Primitive>& into) {
    const RowSet again = own_[index] & earlier_;
    const RowMap first = map_of(later_[index] - again, 0, span_.begin);
    const RowMap middle = map_of(later_[index] & again, 0, span_.begin);
    const RowMap last = map_of(again - later_[index], span_.begin, 0);
    earlier_ += own_[index];
    for (const auto& [real, wide, lse] : sums_) {
      if (!first.empty()) into.emplace_back(CopyRows{real, wide, first});
      if (lse) {
        const auto& [real_lse, wide_lse] = *lse;
        if (!first.empty()) into.emplace_back(CopyRows{real_lse, wide_lse, first});
        if (!middle.empty()) into.emplace_back(MergeRows{real, real_lse, wide, wide_lse, middle});
        if (!last.empty()) into.emplace_back(MergeRows{wide, wide_lse, real, real_lse, last});
      } else {
        if (!middle.empty()) into.emplace_back(CopyRows{real, wide, middle, Write::add});
        if (!last.empty()) into.emplace_back(CopyRows{wide, real, last, Write::add});
      }
    }
  }

 private:
  struct Sum {
    Sum(const Tensor& real, const Tensor& wide) : real(real), wide(wide) {}
    Tensor real;
    Tensor wide;
    std::optional<std::pair<Tensor, Tensor>> lse;
  };

  std::vector<RowSet> own_;
  std::vector<RowSet> later_;  // Those of its own that a later kernel writes too.
  RowSet earlier_;
  RowSet covered_;
  Range span_;
  std::vector<Sum> sums_;
};

}  // namespace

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

std::vector<FusedAttention> batch_slices(std::vector<Slice> slices, Pass pass, bool ragged) {
  cut_at_corners(slices, pass);
  std::sort(slices.begin(), slices.end(), [](const Slice& a, const Slice& b) {
    return std::pair(a.queries.begin, a.keys.begin) < std::pair(b.queries.begin, b.keys.begin);
  });
  const bool from_end = ragged && std::any_of(slices.begin(), slices.end(), [](const Slice& slice) {
                          return band_of(slice, false).from_end;
                        });
  std::vector<FusedAttention> kernels;
  std::map<Band, std::vector<std::size_t>> with_band;
  for (const Slice& slice : slices) {
    const Band band = band_of(slice, from_end);
    std::vector<std::size_t>& alike = with_band[band];
    auto taker = std::find_if(alike.begin(), alike.end(), [&](std::size_t index) {
      const Segment& last = kernels[index].segments.back();
      return ragged && last.queries.end <= slice.queries.begin && last.keys.end <= slice.keys.begin;
    });
    if (taker == alike.end()) {
      taker = alike.insert(taker, kernels.size());
      kernels.push_back({.band = band, .ragged = ragged || needs_ragged(slice)});
    }
    kernels[*taker].segments.push_back({slice.queries, slice.keys});
  }
  return kernels;
}

std::vector<Primitive> lower_attention(const MaskedCall& call) {
  const MaskKind kind = call.mask.spec().kind;
  if (is_block_sparse(kind)) return gather_blocks(call);
  const FusedAttention& form = call.form;
  std::vector<FusedAttention> kernels = batch_slices(
      cut(call.mask.slices(), call.queries, call.keys), form.pass, has_documents(kind));

  std::vector<Primitive> primitives;
  std::vector<SharedRows> sides{{kernels, &Segment::queries}};
  clear_queries(form, rows_of(call.queries) - sides.front().covered(), primitives);
  if (call.backward()) {
    sides.front().follow(call, form.dq);
    SharedRows& keys = sides.emplace_back(kernels, &Segment::keys);
    const RowMap unseen = map_of(rows_of(call.keys) - keys.covered());
    for (const Tensor& gradient : {form.dk, form.dv}) {
      keys.follow(call, gradient);
      if (!unseen.empty()) primitives.emplace_back(FillRows{gradient, unseen});
    }
  } else {
    sides.front().follow(call, form.out, &form.lse);
  }
  for (std::size_t index = 0; index < kernels.size(); ++index) {
    FusedAttention kernel = form;
    kernel.band = kernels[index].band;
    kernel.segments = std::move(kernels[index].segments);
    kernel.ragged = kernels[index].ragged;
    primitives.emplace_back(std::move(kernel));
    for (SharedRows& side : sides) side.after_kernel(index, primitives);
  }
  return primitives;
}

}  // namespace ringcast::runtime
