#include "sim/costs/attention_cost.hpp"

#include <cmath>

namespace ringcast {
namespace {

constexpr double kReferenceDim = 128;
constexpr Index kAlignedRows = 128;
// Of the small kernels between cuDNN's, as measured on H100.
constexpr double kCopyEfficiency = 0.85;
constexpr double kCopyLaunch = 2.5e-6;

double as_double(std::int64_t count) { return static_cast<double>(count); }

Bytes whole_bytes(double bytes) { return {static_cast<std::int64_t>(std::min(bytes, 0x1p61))}; }

// Tensor cores take head sizes in steps of 32.
double padded_dim(const Shape& shape) {
  return as_double(round_up(shape.head_dim, 32) + round_up(shape.v_head_dim, 32)) / 2;
}

}  // namespace

const std::array<KernelParameters::Field, 14>& KernelParameters::fields() {
  using P = KernelParameters;
  static constexpr std::array<Field, 14> kFields{{{"efficiency", &P::efficiency},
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
                                                  {"causal_factor", &P::causal_factor},
                                                  {"window_factor", &P::window_factor},
                                                  {"mixed_factor", &P::mixed_factor}}};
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
      mask_(mask),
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
                        (has_window(mask_.kind) ? parameters.window_factor : 1));
  // SMs that are left out lend their power to the rest, as idle ones do.
  const double lent = 1 - (1 - std::min(parameters.idle_cost, 1.0)) * reserved_sms / gpu.sms;
  tile_seconds_ = flops_per_dim * effective_dim * gpu.sms / gpu.peak.value * lent;
  block_seconds_ = parameters.block_us * 1e-6 * dim / kReferenceDim;
}

CudnnCall AttentionCost::cudnn_call(const Work& work, Index query_rows, Index key_rows, int heads,
                                    int kv_heads) const {
  Shape shape = shape_;
  shape.heads = heads;
  shape.kv_heads = kv_heads;
  return {mask_, shape, backward_, work, query_rows, key_rows};
}

double AttentionCost::tile_time(const Work& work, double copies, const CudnnCall* call) const {
  const KernelParameters& p = parameters_;
  const TileLoad& load = backward_ ? work.backward : work.forward;
  const bool ragged = has_documents(mask_.kind) || work.query_rows % kAlignedRows != 0 ||
                      work.key_rows % kAlignedRows != 0;
  const double edged = as_double(load.edged_blocks) / as_double(load.blocks);
  const double tile =
      tile_seconds_ * (ragged ? p.ragged_factor : 1) * (1 + (p.causal_factor - 1) * edged) *
      (1 + (p.mixed_factor - 1) * as_double(load.mixed_tiles) / as_double(load.tiles));
  const double blocks = as_double(load.blocks) * copies;
  const double edges = call != nullptr && has_window(mask_.kind) ? 2 * edged : edged;
  const double block = block_seconds_ + p.edge_us * 1e-6 * edges;
  const double mean = tile * as_double(load.tiles) / as_double(load.blocks) + block;
  const double longest = tile * as_double(load.longest) + block;
  const double even = mean * blocks / sms_;
  // 1 when all blocks are the same length, and 0 from the spread of a causal triangle on.
  const double alike = std::clamp(2 * mean / longest - 1, 0.0, 1.0);
  const double makespan = std::max(
      longest, alike * std::ceil(blocks / sms_) * mean + (1 - alike) * (even + p.tail * longest));
  double idle = makespan - even;
  double empty = as_double(std::max<Index>(0, work.slices * load.widest - load.blocks));
  double more = 0;
  if (call != nullptr) {
    // Each further kernel ends in a wave that is half empty, or emptier if it has few blocks.
    for (const CudnnCall::Part& part : call->further_kernels()) {
      const double waves = part.blocks * copies / sms_;
      idle += part.count * std::max(0.5, 1 - waves) * (part.tiles_each * tile + block);
    }
    empty = call->empty_blocks();
    more = call->extra_tiles() * tile;
  }
  return even + p.idle_cost * idle + (empty * p.empty_us * 1e-6 + more) * copies / sms_;
}

Seconds AttentionCost::time(const Work& work, Index query_rows, Index key_rows, int heads,
                            int kv_heads) const {
  const KernelParameters& p = parameters_;
  const double all_heads = 1.0 * shape_.batch * heads;
  const double copies = is_block_sparse(mask_.kind) ? all_heads / kv_heads : all_heads;
  const double dim = (shape_.head_dim + shape_.v_head_dim) / 2.0;
  const auto row_time = [&](double query_heads, double key_heads) {
    return (p.query_bytes * query_heads + (heads != kv_heads ? p.group_bytes * key_heads : 0)) *
           dim * seconds_per_byte_;
  };
  const double launch = p.launch_us * 1e-6;
  const bool has_tiles = (backward_ ? work.backward : work.forward).blocks > 0;
  if (kernel_ != Kernel::cudnn || !has_tiles) {
    return Seconds(launch + (has_tiles ? tile_time(work, copies, nullptr) : 0) +
                   row_time(as_double(query_rows) * all_heads, as_double(key_rows) * all_heads));
  }
  const CudnnCall call = cudnn_call(work, query_rows, key_rows, heads, kv_heads);
  return Seconds(launch * call.kernels() + tile_time(work, copies, &call) +
                 row_time(call.query_visits() * copies, call.key_visits() * copies) +
                 call.copy_launches() * kCopyLaunch +
                 call.copied_bytes() * seconds_per_byte_ / kCopyEfficiency);
}

Bytes AttentionCost::workspace(const Work& work, Index query_rows, Index key_rows, int heads,
                               int kv_heads) const {
  if (kernel_ == Kernel::cudnn) {
    return whole_bytes(cudnn_call(work, query_rows, key_rows, heads, kv_heads).workspace_bytes());
  }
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

  if (kernel_ == Kernel::naive) {
    // Scores and probabilities, and backward their gradients too.
    bytes += pairs * (shape_.batch * heads * (backward_ ? 3.0 : 2.0) + 1) * element;
  } else if (kernel_ == Kernel::sdpa && !is_plain(mask_.kind)) {
    bytes += pairs * (1 + element);  // The boolean mask, and the bias made from it.
  }
  return whole_bytes(bytes);
}

}  // namespace ringcast
