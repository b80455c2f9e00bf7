// The time of one attention kernel, from its tiles and the waves in which they fill the SMs.
//
//   tile     = tile FLOPs / (peak per SM x efficiency) x (1 + softmax_dim / head size) x variant
//   block    = its tiles x tile + block_us (+ edge_us if a diagonal crosses it)
//   even     = (all blocks + empty blocks x empty_us) / SMs
//   makespan = whole waves if blocks are alike; even + tail x the longest block as they differ
//   time     = launch_us + even + idle_cost x (makespan - even) + row traffic / memory bandwidth
//
// It is the sustained time, at the power limit. An idle SM lends its power to the busy ones, which
// is why idle_cost is below 1. Row traffic is the work outside the tile loop: backward, clearing
// and converting the fp32 dQ, and summing each KV head's gradient over its query heads. A
// variable-length call launches as many blocks for each slice as the widest needs, which is where
// empty ones come from. Where slices share rows, a kernel that cannot merge them pays for the merge
// as a copy.
#pragma once

#include <array>
#include <string_view>

#include "sim/costs/profile.hpp"
#include "sim/topology/cluster.hpp"
#include "sim/workload/kernels.hpp"

namespace ringcast {

struct KernelParameters {
  double efficiency;
  double softmax_dim;
  double block_us;
  double edge_us;
  double empty_us;
  double tail;
  double idle_cost;
  double launch_us;
  double query_bytes;    // For each element of Q.
  double group_bytes;    // For each element of K and each query head that shares it.
  double ragged_factor;  // Of the variant that checks bounds: documents, or odd lengths.
  double window_factor;  // Of the variant that bounds keys on both sides.

  using Field = std::pair<std::string_view, double KernelParameters::*>;
  static const std::array<Field, 12>& fields();
  static std::string prefix(Kernel kernel, Pass pass);  // "cudnn.forward."
  static KernelParameters read(const Profile& profile, Kernel kernel, Pass pass);
};

// cuDNN runs a block-sparse mask on gathered keys. This many, counted once for each query head that
// reads them, keep the SMs busy, and take 2 GiB of workspace backward.
inline constexpr Index kGatherBudget = Index{1} << 21;

// How many of a KV head's `gathered` rows one kernel takes.
inline Index gather_capacity(Index gathered, Index key_rows, int readers,
                             Index budget = kGatherBudget) {
  return std::min(gathered, std::max(key_rows, budget / readers));
}

class AttentionCost {
 public:
  AttentionCost(const KernelParameters& parameters, const Gpu& gpu, Kernel kernel, Pass pass,
                const MaskSpec& mask, const Shape& shape, int reserved_sms = 0);

  [[nodiscard]] Seconds time(const Work& work, Index query_rows, Index key_rows, int heads,
                             int kv_heads) const;
  // Memory that the kernel needs while it runs, besides its arguments.
  [[nodiscard]] Bytes workspace(Index query_rows, Index key_rows, int heads, int kv_heads) const;

 private:
  KernelParameters parameters_;
  Kernel kernel_;
  bool backward_;
  MaskKind mask_;
  Shape shape_;
  double sms_;
  double tile_seconds_;
  double block_seconds_;
  double seconds_per_byte_;
};

}  // namespace ringcast
