#include "sim/workload/kernels.hpp"

namespace ringcast {

Tiling tiling_of(Kernel kernel, const MaskSpec& mask, const Shape& shape) {
  using enum Kernel;
  const Index narrow = shape.head_dim > 64 ? 64 : 128;
  switch (kernel) {
    case fa2:
      return {{128, narrow}, {128, narrow}};
    case fa4:
    case ffa_fa4:
      return {{256, 128}, {128, 128}};
    case flex:
      return {{128, 128}, {128, 128}, TileGrid::per_call, false};
    case flashinfer:
      return {{128, 128}, {128, 128}, TileGrid::per_call};
    case flash_mask:
    case fa2_sparse:
      return {{128, 128}, {128, narrow}, TileGrid::per_call};
    case vsa:
    case triton_vsa:
      return {{64, 64}, {64, 64}, TileGrid::per_call};
    case sdpa:
      return {
          {128, 128}, {128, narrow}, is_plain(mask.kind) ? TileGrid::per_slice : TileGrid::dense};
    case naive:
      return {{128, 128}, {128, 128}, TileGrid::dense};
    default:
      return {{128, 128}, {128, narrow}};
  }
}

}  // namespace ringcast
