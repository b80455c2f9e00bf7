#include "sim/costs/attention_cost.hpp"

#include <cmath>

namespace ringcast {
namespace {

constexpr double kReferenceDim = 128;
constexpr Index kAlignedRows = 128;
// Merging or adding a row reads the part, and reads and writes an fp32 sum.
constexpr double kMergeBytes = 10;

double as_double(std::int64_t count) { return static_cast<double>(count); }

// Tensor cores take head sizes in steps of 32.
double padded_dim(const Shape& shape) {
  return as_double(round_up(shape.head_dim, 32) + round_up(shape.v_head_dim, 32)) / 2;
}

}  // namespace

const std::array<KernelParameters::Field, 12>& KernelParameters::fields() {
  using P = KernelParameters;
  static constexpr std::array<Field, 12> kFields{{{"efficiency", &P::efficiency},
                                                  {"softmax_dim", &P::softmax_dim},
                                                  {"block_us", &P::block_us},
                                                  {"edge_us", &P::edge_us},
                                                  {"empty_us", &P::empty_us},
                                                  {"tail", &P::tail},
                                                  {"idle_cost", &P::idle_cost},
                                                  {"launch_us", &P::launch_us},
                                                  {"query_bytes", &P::query_bytes},
                                                  {"group_bytes", &P::group_bytes},
                                                  {"ragged_factor", &P::ragged_factor},
                                                  {"window_factor", &P::window_factor}}};
  return kFields;
}

std::string KernelParameters::prefix(Kernel kernel, Pass pass) {
  return fmt::format("{}.{}.", name_of(kernel), name_of(pass));
}

KernelParameters KernelParameters::read(const Profile& profile, Kernel kernel, Pass pass) {
  KernelParameters parameters{};
  const std::string start = prefix(kernel, pass);
  for (const auto& [name, member] : fields()) {
    parameters.*member = profile.at(start + std::string(name)).value;
  }
  return parameters;
}

AttentionCost::AttentionCost(const KernelParameters& parameters, const Gpu& gpu, Kernel kernel,
                             Pass pass, const MaskSpec& mask, const Shape& shape, int reserved_sms)
    : parameters_(parameters),
      kernel_(kernel),
      backward_(pass == Pass::backward),
      mask_(mask.kind),
      shape_(shape),
      sms_(gpu.sms - reserved_sms),
      seconds_per_byte_(1 / gpu.memory_bandwidth.value) {
  const Tiling tiling = tiling_of(kernel, mask, shape);
  const TileShape tile = backward_ ? tiling.backward : tiling.forward;
  const double dim = padded_dim(shape);
  const double flops_per_dim = (backward_ ? 10 : 4) * as_double(tile.owned * tile.walked);
  // No fit, however far it is stretched, may beat the hardware.
  const double effective_dim =
      std::max(dim, (dim + parameters.softmax_dim) / parameters.efficiency *
                        (has_window(mask_) ? parameters.window_factor : 1));
  // SMs that are left out lend their power to the rest, as idle ones do.
  const double lent = 1 - (1 - std::min(parameters.idle_cost, 1.0)) * reserved_sms / gpu.sms;
  tile_seconds_ = flops_per_dim * effective_dim * gpu.sms / gpu.peak.value * lent;
  block_seconds_ = parameters.block_us * 1e-6 * dim / kReferenceDim;
}

Seconds AttentionCost::time(const Work& work, Index query_rows, Index key_rows, int heads,
                            int kv_heads) const {
  const KernelParameters& p = parameters_;
  const TileLoad& load = backward_ ? work.backward : work.forward;
  const double all_heads = 1.0 * shape_.batch * heads;
  const double copies = is_block_sparse(mask_) ? all_heads / kv_heads : all_heads;

  double busy = 0;
  if (load.blocks > 0) {
    const bool ragged = has_documents(mask_) || work.query_rows % kAlignedRows != 0 ||
                        work.key_rows % kAlignedRows != 0;
    const double tile = tile_seconds_ * (ragged ? p.ragged_factor : 1);
    const double blocks = as_double(load.blocks) * copies;
    const double block =
        block_seconds_ + p.edge_us * 1e-6 * as_double(load.edged_blocks) / as_double(load.blocks);
    const double mean = tile * as_double(load.tiles) / as_double(load.blocks) + block;
    const double longest = tile * as_double(load.longest) + block;
    const double even = mean * blocks / sms_;
    // 1 when all blocks are the same length, and 0 from the spread of a causal triangle on.
    const double alike = std::clamp(2 * mean / longest - 1, 0.0, 1.0);
    const double makespan = std::max(
        longest, alike * std::ceil(blocks / sms_) * mean + (1 - alike) * (even + p.tail * longest));
    const double empty = as_double(std::max<Index>(0, work.slices * load.widest - load.blocks));
    busy = even + p.idle_cost * (makespan - even) + empty * copies * p.empty_us * 1e-6 / sms_;
  }

  const double dim = (shape_.head_dim + shape_.v_head_dim) / 2.0;
  double bytes = p.query_bytes * as_double(query_rows) * all_heads * dim;
  if (heads != kv_heads) bytes += p.group_bytes * as_double(key_rows) * all_heads * dim;
  if (kernel_ == Kernel::cudnn) {
    const double shared_queries =
        as_double(work.query_rows) * copies - as_double(query_rows) * all_heads;
    const double shared_keys =
        (as_double(work.key_rows) * copies / all_heads - as_double(key_rows)) * shape_.batch *
        kv_heads;
    // Gathered blocks are copied in both passes; shared keys of slices only sum their gradients.
    const double key_passes = (backward_ ? kMergeBytes : 0) + (is_block_sparse(mask_) ? 4 : 0);
    bytes += dim * (kMergeBytes * std::max(0.0, shared_queries) +
                    2 * key_passes * std::max(0.0, shared_keys));
  }
  return Seconds(p.launch_us * 1e-6 + busy + bytes * seconds_per_byte_);
}

Bytes AttentionCost::workspace(Index query_rows, Index key_rows, int heads, int kv_heads) const {
  const double queries = as_double(query_rows) * shape_.batch * heads;
  const double keys = as_double(key_rows) * shape_.batch * heads;
  const double pairs = as_double(query_rows) * as_double(key_rows);
  const int element = size_of(shape_.type);
  const int kv_dims = shape_.head_dim + shape_.v_head_dim;
  double bytes = 0;
  // The fp32 dQ and row sums, and a dK and dV for every query head.
  if (backward_) bytes += queries * (shape_.head_dim + 1) * 4;
  if ((backward_ || kernel_ == Kernel::naive) && heads != kv_heads)
    bytes += keys * kv_dims * element;

  const bool by_flag = mask_ == MaskKind::full || mask_ == MaskKind::causal;
  if (kernel_ == Kernel::naive) {
    // Scores and probabilities, and backward their gradients too.
    bytes += pairs * (shape_.batch * heads * (backward_ ? 3.0 : 2.0) + 1) * element;
  } else if (kernel_ == Kernel::sdpa && !by_flag) {
    bytes += pairs * (1 + element);  // The boolean mask, and the bias made from it.
  } else if (kernel_ == Kernel::flex) {
    bytes += pairs * (is_block_sparse(mask_) ? kv_heads : 1);  // To build the block map.
  }
  return {static_cast<std::int64_t>(std::min(bytes, 0x1p61))};
}

}  // namespace ringcast
