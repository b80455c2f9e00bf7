#include "sim/costs/cudnn_call.hpp"

#include <cmath>

namespace ringcast {
namespace {

// For each element. Adding to an fp32 sum reads the part, and reads and writes the sum; starting
// and finishing the sum cost this much more than one addition.
constexpr double kAddBytes = 10;
constexpr double kOpenSumBytes = 4;
constexpr double kGatherBytes = 4;
constexpr double kClearBytes = 2;

double real(std::int64_t count) { return static_cast<double>(count); }

}  // namespace

CudnnCall::CudnnCall(const MaskSpec& mask, const Shape& shape, bool backward, const Work& work,
                     Index query_rows, Index key_rows)
    : shape_(shape),
      backward_(backward),
      ragged_(has_documents(mask.kind) || is_block_sparse(mask.kind)),
      load_(backward ? work.backward : work.forward),
      queries_{real(query_rows), real(work.query_rows), real(query_rows)},
      keys_{real(key_rows), real(work.key_rows), real(key_rows)} {
  const Tiling tiling = tiling_of(Kernel::cudnn, mask, shape);
  tile_ = backward ? tiling.backward : tiling.forward;
  if (work.pairs == 0) {
    queries_.widest = keys_.widest = 0;
    return;
  }
  if (is_block_sparse(mask.kind)) {
    gather(work);
    return;
  }
  if (!ragged_) {
    queries_.widest = std::min(queries_.rows, real(work.forward.widest * tiling.forward.owned));
    keys_.widest = std::min(keys_.rows, real(work.backward.widest * tiling.backward.owned));
  } else if (work.key_span > 0) {
    keys_.widest = real(work.key_span);
  }
  layer(mask, work);
  if (has_window(mask.kind)) {
    cut_windows(mask, work);
  } else if (backward && load_.edged_blocks > 0 && work.key_rows > work.query_rows &&
             mask.kind != MaskKind::causal_blockwise) {
    cut_trapezoids(work);
  }
}

void CudnnCall::gather(const Work& work) {
  const Index gathered = work.key_rows / shape_.kv_heads;
  capacity_ = real(gather_capacity(gathered, std::llround(keys_.rows),
                                   shape_.batch * shape_.heads / shape_.kv_heads));
  const double rounds = std::ceil(real(gathered) / std::max(capacity_, 1.0));
  const double kernels = std::max(rounds * shape_.kv_heads, 1.0);
  further_.push_back(
      {kernels - 1, real(load_.blocks) / kernels, real(load_.tiles) / real(load_.blocks)});
  queries_.widest *= capacity_ / std::max(real(gathered), 1.0);
  keys_.widest = capacity_ / shape_.kv_heads;
}

void CudnnCall::layer(const MaskSpec& mask, const Work& work) {
  const bool scattered = has_prefix(mask.kind) || mask.kind == MaskKind::block_causal_document;
  for (Side* side : {&queries_, &keys_}) {
    const double reach = ragged_ ? side->widest : side->rows;
    side->shared = std::clamp(side->visits - reach, 0.0, reach);
    side->summed = ragged_ && scattered && side->shared > 0 ? reach : side->shared;
  }
  double kernels = real(work.slices);
  if (mask.kind == MaskKind::block_causal_document) {
    kernels =
        std::min(kernels, std::ceil(real(work.forward.longest * tile_.owned) / real(mask.block)));
  } else if (ragged_) {
    kernels = std::ceil(std::max(queries_.visits / queries_.widest, keys_.visits / keys_.widest));
  }
  kernels = std::max(kernels, 1.0);
  Part typical{kernels - 1, real(load_.blocks) / kernels, real(load_.tiles) / real(load_.blocks)};
  // Backward, the question's few keys each walk every query.
  if (mask.kind == MaskKind::share_question && backward_) {
    typical = {kernels - 1, keys_.shared / real(tile_.owned), real(load_.longest)};
  }
  further_.push_back(typical);
  // The forward kernel's blocks stay resident and take tiles in turn, so none starts empty.
  if (!ragged_ || !backward_) return;
  // Only its own kernel is as wide as the slice that sees every earlier document.
  const Index widest = mask.kind == MaskKind::causal_blockwise ? work.forward.widest : load_.widest;
  if (mask.kind == MaskKind::block_causal_document) return;
  empty_blocks_ = std::max(0.0, real(work.slices * widest - load_.blocks));
}

// A two-sided band loses its last rows to another kernel, and backward its first keys too. Each
// piece is a window by two windows, of which a quarter is masked but not skipped backward.
void CudnnCall::cut_windows(const MaskSpec& mask, const Work& work) {
  const double window = real(mask.window);
  const bool two_sided =
      real(work.pairs) > window * queries_.visits / 2 && queries_.widest > window;
  if (flags_of(mask.kind).value_or(MaskFlags{}).causal || !two_sided || mask.window == 0) return;
  double bands = mask.kind == MaskKind::global_sliding ? 1 : real(work.slices);
  // A document within one window has no edge to cut, and the others' pieces share ragged kernels.
  if (ragged_) bands = std::min(bands, std::ceil(queries_.visits / (2 * window)));
  const double cuts = ragged_ ? 1 : bands;
  const double across = std::min(2 * window, queries_.widest);
  const double blocks = std::ceil(window / real(tile_.owned)) * (bands / cuts);
  const double tiles = std::ceil(across / real(tile_.walked));
  further_.push_back({cuts, blocks, tiles});
  if (!backward_) return;
  further_.push_back({cuts, 2 * blocks, tiles / 2});
  extra_tiles_ = bands * (across - window) * (across - window) / real(tile_.owned * tile_.walked);
  keys_.widest = std::max(keys_.widest - window, across);
  queries_.widest = std::max(queries_.widest - window, window);
  for (Side* side : {&queries_, &keys_}) {
    const double shared = bands * std::min(across, side->widest);
    side->visits += shared;
    side->shared = std::min(side->rows, side->shared + shared);
    side->summed = bands > 1 ? std::min(side->rows, side->rows / 2 + shared / 2) : side->shared;
  }
}

// Backward, a causal slice with more keys than queries is a rectangle and a triangle.
void CudnnCall::cut_trapezoids(const Work& work) {
  const double edged = real(work.forward.edged_blocks) / real(work.forward.blocks);
  const double rows = std::min(queries_.visits * edged, queries_.rows);
  const double cuts = ragged_ ? kernels() : std::max(1.0, std::round(kernels() * edged));
  further_.push_back(
      {cuts, rows / real(tile_.owned) / cuts, rows / real(work.slices * tile_.walked)});
  queries_.visits += rows;
  queries_.shared = std::min(queries_.rows, queries_.shared + rows);
  queries_.summed = ragged_ ? queries_.rows : queries_.shared;
  if (!ragged_) keys_.widest = std::max(keys_.widest - queries_.widest, queries_.widest);
}

double CudnnCall::kernels() const {
  double count = 1;
  for (const Part& part : further_) count += part.count;
  return count;
}

double CudnnCall::copy_launches() const {
  if (capacity_ > 0) return kernels() * (backward_ ? 4 : 2);
  return kernels() * ((queries_.shared > 0 ? 1 : 0) + (backward_ && keys_.shared > 0 ? 2 : 0));
}

double CudnnCall::copied_bytes() const {
  const double key_elements = 1.0 * shape_.batch * (shape_.head_dim + shape_.v_head_dim);
  if (capacity_ > 0) {
    return key_elements * (keys_.visits * (kGatherBytes + (backward_ ? kAddBytes : 0)) +
                           (backward_ ? kAddBytes * keys_.rows * shape_.kv_heads : 0));
  }
  const auto for_each_element = [](const Side& side) {
    const double covered = std::min(side.rows, side.visits - side.shared);
    return kAddBytes * (side.visits - covered) + kOpenSumBytes * side.shared +
           kClearBytes * (side.rows - covered);
  };
  const int query_dim = backward_ ? shape_.head_dim : shape_.v_head_dim;
  return for_each_element(queries_) * shape_.batch * shape_.heads * query_dim +
         (backward_ ? for_each_element(keys_) * key_elements * shape_.kv_heads : 0);
}

double CudnnCall::workspace_bytes() const {
  const double heads = 1.0 * shape_.batch * shape_.heads;
  const double kv_dims = shape_.head_dim + shape_.v_head_dim;
  const double gathered = capacity_ * shape_.batch * kv_dims * 2;
  if (!backward_) return gathered + queries_.summed * heads * (shape_.v_head_dim + 1) * 4;

  const double summed_keys = capacity_ > 0 ? keys_.rows : keys_.summed;
  // The fp32 dQ and row sums, and a dK and dV for every query head, which the frontend sizes as
  // fp32 if they are ragged.
  const double grouped = shape_.heads == shape_.kv_heads ? 0 : ragged_ ? 4 : 2;
  return queries_.widest * heads * 4 + 2 * gathered + keys_.widest * heads * kv_dims * grouped +
         (queries_.widest + queries_.summed) * heads * shape_.head_dim * 4 +
         summed_keys * shape_.batch * shape_.kv_heads * kv_dims * 4;
}

}  // namespace ringcast
