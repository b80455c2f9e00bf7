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
// and converting the fp32 dQ, and summing each KV head's gradient over its query heads. cuDNN may
// need several kernels for one call, and copies between them: see cudnn_call.hpp.
#pragma once

#include <array>
#include <string_view>

#include "sim/costs/cudnn_call.hpp"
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
  double causal_factor;  // Of the variant that masks a diagonal.
  double window_factor;  // Of the variant that bounds keys on both sides.
  double mixed_factor;   // Of a tile in which a block-sparse mask is looked up pair by pair.

  using Field = std::pair<std::string_view, double KernelParameters::*>;
  static const std::array<Field, 14>& fields();
  static std::string prefix(Kernel kernel, Pass pass);  // "cudnn.forward."
  static KernelParameters read(const Profile& profile, Kernel kernel, Pass pass);
};

class AttentionCost {
 public:
  AttentionCost(const KernelParameters& parameters, const Gpu& gpu, Kernel kernel, Pass pass,
                const MaskSpec& mask, const Shape& shape, int reserved_sms = 0);

  [[nodiscard]] Seconds time(const Work& work, Index query_rows, Index key_rows, int heads,
                             int kv_heads) const;
  // Memory that the kernel needs while it runs, besides its arguments.
  [[nodiscard]] Bytes workspace(const Work& work, Index query_rows, Index key_rows, int heads,
                                int kv_heads) const;

 private:
  [[nodiscard]] CudnnCall cudnn_call(const Work& work, Index query_rows, Index key_rows, int heads,
                                     int kv_heads) const;
  [[nodiscard]] double tile_time(const Work& work, double copies, const CudnnCall* call) const;

  KernelParameters parameters_;
  Kernel kernel_;
  bool backward_;
  MaskSpec mask_;
  Shape shape_;
  double sms_;
  double tile_seconds_;
  double block_seconds_;
  double seconds_per_byte_;
};

}  // namespace ringcast
