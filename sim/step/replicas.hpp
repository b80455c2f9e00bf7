// One rank's weights, gradients and optimizer state, and their transfers among its replicas.
//
// For P parameters on n replicas, with g bytes for each summed gradient, a rank holds at rest
//
//   resident weights: 2 P + g P + 12 P, of which `sharding` divides the last, two or all three by n
//   FSDP2:            (4 + 8) P / n, and 4 P / n of gradients from the backward pass on
//
// Weights are gathered one bucket ahead of their use, and a bucket's gradients are summed while the
// next bucket's are computed. Without `overlap: data`, the rank waits for each call.
//
// An offloaded optimizer takes its state to the host, and may take more. Offloaded weights cross
// PCIe in fp32 before every gather, and offloaded gradients after every sum. The first
// micro-batch's gradients leave beside the kernels, but the rank waits while later ones are added.
#pragma once

#include "sim/step/pipeline.hpp"
#include "sim/step/tape.hpp"

namespace ringcast {

// What a rank that holds these parameters has allocated from the step's start to its end.
MemoryUse resting_memory(const StepJob& job, const ModelBlocks& model, const Parameters& held);

// The optimizer takes at least this long, on the GPU or on the host, after the last backward pass.
Seconds least_optimizer_time(const StepJob& job, const Parameters& held);

class Replicas {
 public:
  // All the arguments must outlive it.
  Replicas(const StepJob& job, const ModelBlocks& model, const Stage& stage, Tape& tape);

  void begin_step();
  void before(int bucket, const Turn& turn);
  void after(int bucket, const Turn& turn);
  void end_turn(const Turn& turn);
  // Finishes the gradients' sums, and runs the optimizer.
  void end_step();

  // Whether the replicas' transfers run beside the kernels of this turn, as a rule.
  [[nodiscard]] static bool run_beside(const StepJob& job, Pass pass, int micro_batch);
  // Makes the transfers that are under way end later, as other traffic on their links would.
  void fall_behind(Seconds delay);
  // Starts the transfers that usually run beside a pass over so many parameters.
  static void post_usual(const StepJob& job, Pass pass, const Parameters& parameters, Tape& tape);

 private:
  using Tickets = std::array<Ticket, 2>;  // Of the dense weights' call, and of the experts'.
  enum class Presence : std::uint8_t { absent, arriving, ready };
  struct BucketState {
    Presence weights;
    Ticket uploading{};
    Tickets gathering{};
    bool has_whole_sum = false;
    bool has_shard_sum = false;
  };

  static Tickets post_gather(const StepJob& job, const Parameters& parameters, Tape& tape);
  static Tickets post_sum(const StepJob& job, const Parameters& parameters, Tape& tape);
  [[nodiscard]] Index shard_of(const Parameters& parameters) const;
  [[nodiscard]] bool has_peers() const;

  void hold_state();
  void wait(const Tickets& tickets);
  void stream(Index values, ElementwiseKind kind, int read, int written, Spent as);
  void gather(int bucket);
  void make_ready(int bucket);
  void release(int bucket);
  void add_to_whole_sum(int bucket);
  void stage_and_sum(int bucket);
  void send_to_host(Index shard, bool accumulates);
  void finish_sums();
  void optimize();

  const StepJob& job_;
  const ModelBlocks& model_;
  const Stage& stage_;
  Tape& tape_;
  bool is_fsdp2_;
  bool overlaps_;
  int sum_bytes_;
  std::vector<BucketState> states_;
  Tickets summing_{};
  Bytes staging_;
  int prefetched_ = 0;
};

}  // namespace ringcast
