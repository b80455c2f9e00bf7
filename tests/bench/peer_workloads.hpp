#pragma once

#include <vector>

#include "sim/engine/engine.hpp"

// The three workloads on which SimGrid and ASTRA-sim were timed, through the public interface.
namespace ringcast::bench {

enum class Pattern : std::uint8_t { ring, alltoall, skewed };
constexpr auto names_of(Pattern /*tag*/) { return name_list("ring", "alltoall", "skewed"); }

// Eight GPUs a node, each with a 450 GB/s NVLink port and a 50 GB/s NIC, on non-blocking switches.
inline Cluster peer_cluster() {
  Cluster cluster;
  cluster.gpu.sms = 132;
  cluster.nvlink_bandwidth = {450e9};
  cluster.nvlink_latency = microseconds(2);
  cluster.nics_per_node = 8;
  cluster.nic_bandwidth = {50e9};
  cluster.nic_latency = microseconds(5);
  return cluster;
}

class PeerWorkload final : public TaskSource {
 public:
  PeerWorkload(Pattern pattern, int ranks) : pattern_(pattern), ranks_(ranks), steps_(ranks) {}

  [[gnu::flatten]] bool next(int rank, Batch& batch) override {
    const std::uint32_t step = steps_[rank]++;
    return pattern_ == Pattern::ring ? ring_step(rank, step, batch)
                                     : exchange_step(rank, step, batch);
  }

 private:
  // 400 us of compute; all steps but the last overlap a 32 MiB shift, and wait for it.
  bool ring_step(int rank, std::uint32_t step, Batch& batch) const {
    const auto steps = static_cast<std::uint32_t>(ranks_);
    if (step == steps) return false;
    if (step + 1 < steps) {
      batch.tasks.emplace_back() = {
          .kind = TaskKind::exchange, .stream = 1, .after = {0, step}, .sends = 1, .receives = 1};
      batch.sends.emplace_back() = {rank + 1 == ranks_ ? 0 : rank + 1, rank, mebibytes(32)};
      batch.receives.emplace_back() = {rank == 0 ? ranks_ - 1 : rank - 1, mebibytes(32)};
    }
    batch.tasks.emplace_back() = {
        .kind = TaskKind::kernel, .after = {1, step}, .duration = to_ticks(microseconds(400))};
    return true;
  }

  // 128 MiB shared among all ranks, 10 ms of compute, and the same exchange again.
  bool exchange_step(int rank, std::uint32_t step, Batch& batch) const {
    if (step == 1) batch.tasks.push_back({.kind = TaskKind::kernel, .duration = 10'000'000});
    if (step != 0 && step != 2) return step == 1;
    batch.tasks.push_back(
        {.kind = TaskKind::exchange, .sends = ranks_ - 1, .receives = ranks_ - 1});
    for (int peer = 0; peer < ranks_; ++peer) {
      if (peer == rank) continue;
      batch.sends.push_back({peer, rank, block(rank, peer)});
      batch.receives.push_back({peer, block(peer, rank)});
    }
    return true;
  }

  [[nodiscard]] Bytes block(int from, int to) const {
    const int eighths = pattern_ == Pattern::skewed ? 1 + (7 * from + 13 * to) % 16 : 8;
    return mebibytes(128) * eighths / (std::int64_t{8} * ranks_);
  }

  Pattern pattern_;
  int ranks_;
  std::vector<std::uint32_t> steps_;
};

inline Seconds simulate_peer_workload(Pattern pattern, int ranks) {
  const Topology topology(peer_cluster(), ranks);
  PeerWorkload workload(pattern, ranks);
  return simulate(topology, workload).time;
}

}  // namespace ringcast::bench
