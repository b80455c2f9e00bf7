#include "sim/workload/kernels.hpp"

#include <fmt/core.h>

namespace ringcast {
namespace {

using enum Kernel;

constexpr int kLargestFusedHeadDim = 256;

std::optional<std::string> mask_obstacle(Kernel kernel, const MaskSpec& mask, bool by_slices) {
  const auto only_uniform = [&](Index block) -> std::optional<std::string> {
    if (mask.kind == MaskKind::uniform_block && mask.block == block) return std::nullopt;
    return fmt::format("runs only the uniform_block mask with block {}", block);
  };
  switch (kernel) {
    case cudnn:
      if (by_slices) return std::nullopt;
      [[fallthrough]];
    case fa2:
    case fa3:
    case fa4:
      if (is_regular(mask.kind)) return std::nullopt;
      return "runs only the full, causal, sliding-window and plain document masks";
    case flash_mask:
    case sdpa:
    case naive:
    case ffa:
    case ffa_fa4:
      if (!is_block_sparse(mask.kind)) return std::nullopt;
      return "runs no block-sparse mask";
    case vsa:
    case triton_vsa:
      return only_uniform(64);
    case fa2_sparse:
      return only_uniform(128);
    case flashinfer:
      if (is_block_sparse(mask.kind)) return std::nullopt;
      return "runs only the two block-sparse masks";
    case flex:
      break;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> kernel_obstacle(Kernel kernel, const MaskSpec& mask, const Shape& shape,
                                           Architecture architecture, bool by_slices) {
  if (auto obstacle = mask_obstacle(kernel, mask, by_slices)) return obstacle;
  if ((kernel == fa3 || kernel == ffa || kernel == vsa) && architecture != Architecture::hopper) {
    return "needs a Hopper GPU";
  }
  if ((kernel == fa4 || kernel == ffa_fa4) && architecture != Architecture::blackwell) {
    return "needs a Blackwell GPU";
  }
  const bool grouped = shape.heads != shape.kv_heads;
  if ((kernel == vsa || kernel == triton_vsa) && grouped) return "needs kv_heads equal to heads";
  if (kernel == cudnn && !by_slices && grouped && has_window(mask.kind) &&
      !flags_of(mask.kind)->causal) {
    return fmt::format("cannot run {} with fewer kv_heads than heads", name_of(mask.kind));
  }
  if (kernel != naive && std::max(shape.head_dim, shape.v_head_dim) > kLargestFusedHeadDim) {
    return fmt::format("takes head sizes up to {}, not {}:{} heads of {}", kLargestFusedHeadDim,
                       shape.heads, shape.kv_heads, std::max(shape.head_dim, shape.v_head_dim));
  }
  return std::nullopt;
}

bool has_backward(Kernel kernel) { return kernel != fa2_sparse && kernel != flashinfer; }

}  // namespace ringcast
