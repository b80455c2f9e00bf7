// Turns a schedule's operations into the engine's tasks, and follows memory as it goes.
//
// An auxiliary kernel takes  gap_us + bytes read and written / (memory bandwidth x efficiency),
// where the efficiency is the GPU's for a plain copy times the library's for its own kernels.
// Memory is counted in the order of issue, as a caching allocator sees it.
#pragma once

#include <utility>
#include <vector>

#include "sim/costs/attention_cost.hpp"
#include "sim/costs/nccl.hpp"
#include "sim/costs/usage.hpp"
#include "sim/engine/engine.hpp"
#include "sim/strategy/job.hpp"
#include "sim/support/recent.hpp"

namespace ringcast {

// What one rank's operations add up to in one pass.
struct RankTotals {
  Bytes memory;
  Bytes peak_memory;
  Bytes sent;
  Bytes received;
  double pairs = 0;               // Of one head.
  bool follows_transfer = false;  // With no kernel since.
};

class Pricer {
 public:
  Pricer(const Job& job, const Cluster& cluster, const Profile& profile, int nccl_minor);

  [[nodiscard]] const EngineOptions& engine_options() const { return options_; }

  // Appends one task for each operation that takes a place on a stream.
  void price(int rank, const Step& step, Batch& batch, RankTotals& totals);

  // What was priced since the last call.
  Usage take_usage() { return std::exchange(usage_, {}); }

  // A kernel that does nothing but read and write `traffic`.
  [[nodiscard]] Task copy_task(double traffic, int launches = 1) const;

 private:
  class Visitor;

  // All that the price of an attention kernel depends on.
  struct KernelSize {
    Work work;
    Index queries;
    Index keys;
    Index spanned_queries;
    Index spanned_keys;
    int heads;
    int kv_heads;
    bool backward;
    bool follows_transfer;
    friend bool operator==(const KernelSize&, const KernelSize&) = default;
  };
  struct PricedKernel {
    Task task;
    Bytes workspace;
    KernelUsage usage;
  };

  [[gnu::noinline]] [[nodiscard]] PricedKernel price_kernel(const KernelSize& size) const;

  Habits habits_;
  bool block_sparse_;
  bool ragged_;
  bool persistent_forward_;
  AttentionCost forward_;
  AttentionCost backward_;
  Nccl nccl_;
  EngineOptions options_;
  Usage usage_;
  int batch_size_;
  double job_speed_;
  double library_efficiency_;
  double seconds_per_byte_;
  double kernel_gap_;
  Seconds head_start_{};
  FlopRate matmul_rate_;
  double latent_share_ = 1;  // Of the bytes of K and V.
  Seconds expansion_{};      // Of one key of one KV head, from its latent.
  double burst_gain_;
  double copy_recovery_;
  float sm_share_;
  float memory_share_;
  std::int32_t host_;
  Recent<KernelSize, PricedKernel> kernels_;
};

}  // namespace ringcast
