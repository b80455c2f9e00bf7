#include "sim/kernels/workspace.hpp"

#include "sim/kernels/call_load.hpp"
#include "sim/kernels/call_plan.hpp"
#include "sim/kernels/tiling.hpp"

namespace ringcast {
namespace {

constexpr double kFloat = 4;

double rows_as_real(Index rows) { return static_cast<double>(rows); }

// The rows of the tensor from a kernel's first segment to its last. The rows that the call leaves
// out are taken to lie evenly between its documents.
double spanned(Index span, Index segments, const CallRows& rows) {
  if (segments <= 1) return rows_as_real(span);
  const double share = span > 0 ? rows_as_real(span) / rows_as_real(rows.taken) : 1;
  return std::min(share, 1.0) * rows_as_real(rows.in_tensor);
}

// What cudnn-frontend asks for, and the copy of the log-sum-exp that the runtime gives it.
double cudnn_kernel_bytes(double queries, double keys, bool ragged, Pass pass, const Shape& shape) {
  const double heads = 1.0 * shape.batch * shape.heads;
  const double statistics = queries * heads * kFloat;
  if (pass == Pass::forward) return statistics;
  // The fp32 dQ and row sums, and a dK and dV for every query head, which are sized as fp32 if they
  // are ragged. The sequences of a ragged batch run in turn, and reuse all three.
  const double element = shape.heads == shape.kv_heads ? 0 : ragged ? kFloat : size_of(shape.type);
  return statistics +
         (ragged ? shape.heads : heads) * (queries * (shape.head_dim + 1) * kFloat +
                                           keys * (shape.head_dim + shape.v_head_dim) * element);
}

double cudnn_kernel_bytes(const KernelLoad& kernel, const WorkspaceQuery& call) {
  const bool alone = kernel.segments <= 1;
  double queries =
      spanned(alone ? kernel.query_rows : kernel.query_span, kernel.segments, call.queries);
  double keys = spanned(alone ? kernel.key_rows : kernel.key_span, kernel.segments, call.keys);
  if (kernel.ragged && (call.shape.head_dim % 16 != 0 || call.shape.v_head_dim % 16 != 0)) {
    // With such heads the frontend gives every segment the room of the longest.
    const Tiling tiling = tiling_of(Kernel::cudnn, {}, call.shape);
    const auto room = [&](Index rows) {
      return rows_as_real(kernel.segments * ragged_bound(rows));
    };
    if (call.pass == Pass::backward) {
      queries = room(kernel.tiles.longest * tiling.backward.walked);
      keys = room(kernel.tiles.widest * tiling.backward.owned);
    }
  }
  return cudnn_kernel_bytes(queries, keys, kernel.ragged, call.pass, call.shape);
}

double gathered_bytes(const Work& work, const WorkspaceQuery& call) {
  const Shape& shape = call.shape;
  const GatherLoad load = gather_load(work, call.pass, call.keys.taken, shape);
  const double key_elements = 1.0 * shape.batch * (shape.head_dim + shape.v_head_dim);
  const double gathered = rows_as_real(load.capacity) * key_elements * size_of(shape.type);
  Shape group = shape;
  group.heads /= shape.kv_heads;
  group.kv_heads = 1;
  const double full_round = rows_as_real(load.capacity) / rows_as_real(load.kernel.key_rows);
  const double kernel = cudnn_kernel_bytes(rows_as_real(load.kernel.query_rows) * full_round,
                                           rows_as_real(load.capacity), true, call.pass, group);
  if (call.pass == Pass::forward) return gathered + kernel;
  // The gradients of the gathered keys, and their sums over all keys.
  return 2 * gathered + kernel +
         rows_as_real(call.keys.taken) * shape.kv_heads * key_elements * kFloat;
}

// A ring's work table does not record the rows that a lone kernel spans. So that a replay agrees
// with it, any call on two equal shards, or on a shard and a half, is taken to span its whole
// tensors.
bool could_be_ring_step(const WorkspaceQuery& call) {
  const auto [fewer, more] = std::minmax(call.queries.in_tensor, call.keys.in_tensor);
  return more == fewer || more == 2 * fewer;
}

// Kernels run in turn and share one workspace. The sums last through all of them.
double cudnn_bytes(const Work& work, const WorkspaceQuery& call) {
  if (work.pairs == 0) return 0;
  if (is_block_sparse(call.mask)) return gathered_bytes(work, call);
  if (!work.plan) {
    KernelLoad kernel = only_kernel(work, call.pass, has_documents(call.mask));
    if (could_be_ring_step(call)) kernel.query_span = kernel.key_span = 0;
    return cudnn_kernel_bytes(kernel, call);
  }
  const PassLoad& plan = work.plan->of(call.pass);
  double most = 0;
  Index segments = 0;
  for (const KernelLoad& kernel : plan.kernels) {
    most = std::max(most, cudnn_kernel_bytes(kernel, call));
    segments = std::max(segments, kernel.segments);
  }
  const auto summed = [&](const SumLoad& sums, const CallRows& rows) {
    return sums.span > 0 ? spanned(sums.span, segments, rows) * call.shape.batch * kFloat : 0;
  };
  const Shape& shape = call.shape;
  const int query_elements = call.pass == Pass::forward ? shape.v_head_dim + 1 : shape.head_dim;
  return most + summed(plan.queries, call.queries) * shape.heads * query_elements +
         summed(plan.keys, call.keys) * shape.kv_heads * (shape.head_dim + shape.v_head_dim);
}

double other_kernel_bytes(const Work& work, const WorkspaceQuery& call) {
  const Shape& shape = call.shape;
  const bool backward = call.pass == Pass::backward;
  const double heads = 1.0 * shape.batch * shape.heads;
  const double queries = rows_as_real(call.queries.taken);
  const double keys = rows_as_real(call.keys.taken);
  const int element = size_of(shape.type);
  double bytes = 0;
  // The fp32 dQ and row sums, and a dK and dV for every query head.
  if (backward) bytes += queries * heads * (shape.head_dim + 1) * kFloat;
  if ((backward || call.kernel == Kernel::naive) && shape.heads != shape.kv_heads) {
    bytes += keys * heads * (shape.head_dim + shape.v_head_dim) * element;
  }
  if (call.kernel == Kernel::naive) {
    // Scores and probabilities, and backward their gradients too.
    bytes += queries * keys * (heads * (backward ? 3 : 2) + 1) * element;
  } else if (call.kernel == Kernel::sdpa && work.forward.mixed_tiles > 0) {
    bytes += queries * keys * (1 + element);  // The boolean mask, and the bias made from it.
  }
  return bytes;
}

}  // namespace

Bytes workspace_of(const Work& work, const WorkspaceQuery& call) {
  const double bytes =
      call.kernel == Kernel::cudnn ? cudnn_bytes(work, call) : other_kernel_bytes(work, call);
  return {static_cast<std::int64_t>(std::min(bytes, 0x1p61))};
}

}  // namespace ringcast
