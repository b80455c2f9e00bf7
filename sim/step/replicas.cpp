#include "sim/step/replicas.hpp"

namespace ringcast {
namespace {

// PyTorch gives cuBLAS 32 MiB for the forward thread, and as much for autograd's.
constexpr Bytes kCublasWorkspaces = mebibytes(64);
// FSDP2 handles each of them on its own, in Python.
constexpr int kWeightsOfALayer = 9;
// Before FSDP2 copies gradients into one buffer, the host builds a table with an entry for each
// thread block of a shard. In a profiler trace that took 13 ms for 390 million parameters.
constexpr Seconds kTableTimeOfAParameter{13e-3 / 390e6};
// AdamW reads a weight, its gradient and two moments, and writes three of them, all in fp32.
constexpr int kAdamReads = 16;
constexpr int kAdamWrites = 12;

int weight_bytes(const StepJob& job) {
  // In training, fp8 weights are kept both as they are and transposed.
  return !job.trains() && job.training.precision == Precision::fp8 ? 1 : 2;
}

// One call for the dense weights and one for the experts, each among its own replicas.
std::array<Ticket, 2> post_for_both(const StepJob& job, CollectiveKind kind,
                                    const Parameters& parameters, int bytes, Tape& tape) {
  const auto post = [&](Stream stream, Group ranks, Index count) {
    if (count == 0 || ranks.size == 1) return Ticket{};
    return tape.post(stream, kind, ranks, {round_up(count, ranks.size) * bytes},
                     Spent::data_parallel);
  };
  return {post(kDenseReplicaStream, job.degrees.dense_replicas(tape.rank()), parameters.dense),
          post(kExpertReplicaStream, job.degrees.expert_replicas(tape.rank()), parameters.experts)};
}

Index shard_in(const StepJob& job, const Parameters& parameters) {
  if (job.training.sharding == Sharding::none) return parameters.total();
  return ceil_div(parameters.dense, job.degrees.dense_replicas(0).size) +
         ceil_div(parameters.experts, job.degrees.expert_replicas(0).size);
}

Seconds host_time(const StepJob& job, std::string_view rate, Bytes size) {
  return size / Bandwidth{job.machine.profile->at(rate).value * 1e9};
}

// What crosses PCIe before an offloaded optimizer runs, and after it.
Bytes gradients_for_host(const StepJob& job, Index shard) {
  return {job.offloads_gradients() ? 0 : size_of(job.gradient_type()) * shard};
}
Bytes weights_from_host(const StepJob& job, Index shard) {
  return {job.offloads_weights() ? 0 : 2 * shard};
}

}  // namespace

MemoryUse resting_memory(const StepJob& job, const ModelBlocks& model, const Parameters& held) {
  const Index whole = held.total();
  const Index shard = shard_in(job, held);
  const bool is_fsdp2 = job.framework().weights == WeightStorage::fsdp2;
  MemoryUse memory;
  memory.add(MemoryKind::workspace, kCublasWorkspaces);
  if (job.offloads_weights()) return memory;
  memory.add(MemoryKind::weights,
             {(is_fsdp2 ? 4 : weight_bytes(job)) * (job.gathers_weights() ? shard : whole)});
  if (!job.trains()) return memory;
  if (!job.offloads_optimizer()) memory.add(MemoryKind::optimizer, {(is_fsdp2 ? 8 : 12) * shard});
  if (is_fsdp2 || job.offloads_gradients()) return memory;
  memory.add(MemoryKind::gradients,
             {size_of(job.gradient_type()) * (job.has_gradient_buffer() ? whole : shard)});
  if (job.accumulates_in_product()) {
    // TransformerEngine hands autograd a stand-in gradient, and keeps one of each shape.
    memory.add(MemoryKind::workspace, {2 * model.kinds.back().parameters.dense});
  }
  return memory;
}

Seconds least_optimizer_time(const StepJob& job, const Parameters& held) {
  if (!job.trains()) return {};
  const Index shard = shard_in(job, held);
  const Bytes adam{(kAdamReads + kAdamWrites) * shard};
  if (!job.offloads_optimizer()) {
    const Cluster& cluster = job.machine.cluster;
    return adam / cluster.gpu.memory_bandwidth / cluster.speed_of(0);
  }
  return host_time(job, "gpu.host_adam_gbps", adam) +
         host_time(job, "gpu.host_copy_gbps",
                   gradients_for_host(job, shard) + weights_from_host(job, shard));
}

Replicas::Replicas(const StepJob& job, const ModelBlocks& model, const Stage& stage, Tape& tape)
    : job_(job),
      model_(model),
      stage_(stage),
      tape_(tape),
      is_fsdp2_(job.framework().weights == WeightStorage::fsdp2),
      overlaps_(job.training.overlaps.contains(Overlap::data)),
      sum_bytes_(size_of(job.gradient_type())) {
  // Resident weights that the last step's optimizer updated are gathered during the forward pass.
  const bool are_stale = job.trains() && overlaps_ && job.training.sharding != Sharding::none;
  states_.assign(stage.buckets.size(),
                 {job.gathers_weights() || are_stale ? Presence::absent : Presence::ready});
}

Replicas::Tickets Replicas::post_gather(const StepJob& job, const Parameters& parameters,
                                        Tape& tape) {
  if (job.training.sharding == Sharding::none) return {};
  return post_for_both(job, CollectiveKind::all_gather, parameters, weight_bytes(job), tape);
}

Replicas::Tickets Replicas::post_sum(const StepJob& job, const Parameters& parameters, Tape& tape) {
  const bool is_sharded = job.training.sharding != Sharding::none;
  return post_for_both(job,
                       is_sharded ? CollectiveKind::reduce_scatter : CollectiveKind::all_reduce,
                       parameters, size_of(job.gradient_type()), tape);
}

bool Replicas::run_beside(const StepJob& job, Pass pass, int micro_batch) {
  if (job.degrees.dense_replicas(0).size == 1 || !job.training.overlaps.contains(Overlap::data))
    return false;
  if (pass == Pass::backward)
    return job.sums_every_micro_batch() || micro_batch == job.training.micro_batches - 1;
  if (job.training.sharding == Sharding::none) return false;
  return micro_batch == 0 || (job.gathers_weights() && job.degrees.pipeline == 1);
}

void Replicas::post_usual(const StepJob& job, Pass pass, const Parameters& parameters, Tape& tape) {
  if (pass == Pass::backward) post_sum(job, parameters, tape);
  if (pass == Pass::forward || job.reshards()) post_gather(job, parameters, tape);
}

Index Replicas::shard_of(const Parameters& parameters) const { return shard_in(job_, parameters); }

bool Replicas::has_peers() const {
  return job_.training.sharding != Sharding::none && job_.degrees.dense_replicas(0).size > 1;
}

void Replicas::wait(const Tickets& tickets) {
  for (const Ticket ticket : tickets) tape_.wait(ticket, Spent::data_parallel);
}

void Replicas::stream(Index values, ElementwiseKind kind, int read, int written, Spent as) {
  const int launches = is_fsdp2_ && as != Spent::optimizer ? kWeightsOfALayer : 1;
  if (values > 0) tape_.run(Streaming{kind, {values * read}, {values * written}, launches}, as);
}

void Replicas::begin_step() {
  hold_state();
  // A later stage gathers its first weights while it waits for its first micro-batch.
  gather(0);
}

void Replicas::hold_state() {
  const MemoryUse state = resting_memory(job_, model_, stage_.parameters);
  for (const MemoryKind kind : all_of<MemoryKind>()) tape_.memory().hold(kind, state.of(kind));
  if (!job_.trains() || is_fsdp2_) return;
  const Index sums = state.of(MemoryKind::gradients).value / sum_bytes_;
  stream(sums, ElementwiseKind::plain, 0, sum_bytes_, Spent::optimizer);
  for (BucketState& bucket : states_) {
    bucket.has_whole_sum = true;
    bucket.has_shard_sum = !job_.offloads_gradients();
  }
}

void Replicas::gather(int bucket) {
  BucketState& state = states_[bucket];
  if (state.weights != Presence::absent) return;
  const Parameters& parameters = stage_.buckets[bucket].parameters;
  if (job_.gathers_weights())
    tape_.memory().hold(MemoryKind::gathered_weights, {weight_bytes(job_) * parameters.total()});
  if (const Bytes shard{4 * shard_of(parameters)}; job_.offloads_weights() && shard.value > 0) {
    tape_.memory().touch(MemoryKind::gathered_weights, shard);
    // The gather follows it on this stream.
    state.uploading = tape_.copy_over_pcie(shard, kDenseReplicaStream);
  }
  if (is_fsdp2_) stream(shard_of(parameters), ElementwiseKind::plain, 4, 2, Spent::elementwise);
  state.gathering = post_gather(job_, parameters, tape_);
  state.weights = Presence::arriving;
}

void Replicas::make_ready(int bucket) {
  BucketState& state = states_[bucket];
  if (state.weights == Presence::ready) return;
  gather(bucket);
  tape_.wait(state.uploading, Spent::offload);
  wait(state.gathering);
  state.weights = Presence::ready;
  if (!is_fsdp2_) return;
  // FSDP2 copies each weight out of the buffer into which all were gathered.
  const Index count = stage_.buckets[bucket].parameters.total();
  if (has_peers()) tape_.memory().touch(MemoryKind::gathered_weights, {2 * count});
  stream(count, ElementwiseKind::plain, 2, 2, Spent::elementwise);
}

void Replicas::release(int bucket) {
  states_[bucket].weights = Presence::absent;
  tape_.memory().free(MemoryKind::gathered_weights,
                      {weight_bytes(job_) * stage_.buckets[bucket].parameters.total()});
}

void Replicas::before(int bucket, const Turn& turn) {
  make_ready(bucket);
  if (!overlaps_ || !has_peers()) return;
  const int next = bucket + (turn.pass == Pass::forward ? 1 : -1);
  if (next < 0 || next == std::ssize(states_) || states_[next].weights != Presence::absent) return;
  // In a pipeline, a chunk whose weights were released is not needed again.
  if (turn.pass == Pass::backward && !job_.reshards()) return;
  gather(next);
  prefetched_ = next;
}

void Replicas::fall_behind(Seconds delay) {
  const Tickets later{
      tape_.occupy(kDenseReplicaStream, delay),
      stage_.parameters.experts > 0 ? tape_.occupy(kExpertReplicaStream, delay) : Ticket{}};
  if (states_[prefetched_].weights == Presence::arriving) states_[prefetched_].gathering = later;
  if (summing_[0].count > 0) summing_ = later;
}

void Replicas::after(int bucket, const Turn& turn) {
  if (turn.pass == Pass::forward) {
    if (job_.reshards() && (!stage_.buckets[bucket].stays_gathered || !job_.trains()))
      release(bucket);
    return;
  }
  const bool is_last = turn.micro_batch == job_.training.micro_batches - 1;
  if (job_.gathers_weights() && (is_last || job_.degrees.pipeline == 1)) release(bucket);
  const Parameters& parameters = stage_.buckets[bucket].parameters;
  if (parameters.total() == 0) return;
  if (!job_.has_gradient_buffer() && (is_last || job_.sums_every_micro_batch()))
    return stage_and_sum(bucket);
  if (!job_.accumulates_in_product()) add_to_whole_sum(bucket);
  if (is_last && overlaps_) summing_ = post_sum(job_, parameters, tape_);
}

void Replicas::end_turn(const Turn& turn) {
  if (turn.pass == Pass::backward && job_.framework().waits_for_sums &&
      job_.sums_every_micro_batch())
    finish_sums();
}

void Replicas::add_to_whole_sum(int bucket) {
  const Index count = stage_.buckets[bucket].parameters.total();
  if (!std::exchange(states_[bucket].has_whole_sum, true))
    tape_.memory().hold(MemoryKind::gradients, {sum_bytes_ * count});
  stream(count, ElementwiseKind::plain, 2 + sum_bytes_, sum_bytes_, Spent::elementwise);
  tape_.memory().free(MemoryKind::gradients, {2 * count});
}

// The gradients are copied into one buffer, which stays until the next bucket needs its own.
void Replicas::stage_and_sum(int bucket) {
  const Parameters& parameters = stage_.buckets[bucket].parameters;
  const Index count = parameters.total();
  BucketState& state = states_[bucket];
  Ledger& memory = tape_.memory();
  finish_sums();
  staging_ = {sum_bytes_ * count};
  memory.hold(MemoryKind::workspace, staging_);
  const Index shard = shard_of(parameters);
  if (is_fsdp2_) tape_.keep_host_busy(kTableTimeOfAParameter * shard);
  stream(count, ElementwiseKind::strided, 2, sum_bytes_, Spent::elementwise);
  const bool had_whole_sum = is_fsdp2_ && std::exchange(state.has_whole_sum, false);
  memory.free(MemoryKind::gradients, {(had_whole_sum ? 2 + sum_bytes_ : 2) * count});

  summing_ = post_sum(job_, parameters, tape_);
  if (is_fsdp2_ && job_.degrees.dense_replicas(0).size == 1)
    stream(count, ElementwiseKind::plain, sum_bytes_, sum_bytes_, Spent::elementwise);
  const bool accumulates = std::exchange(state.has_shard_sum, true);
  if (job_.offloads_gradients()) {
    send_to_host(shard, accumulates);
  } else if (accumulates) {
    memory.touch(MemoryKind::gradients, {sum_bytes_ * shard});
    stream(shard, ElementwiseKind::plain, 2 * sum_bytes_, sum_bytes_, Spent::elementwise);
  } else {
    memory.hold(MemoryKind::gradients, {sum_bytes_ * shard});
  }
  if (!overlaps_) finish_sums();
}

void Replicas::send_to_host(Index shard, bool accumulates) {
  const Bytes size{sum_bytes_ * shard};
  tape_.memory().touch(MemoryKind::gradients, size);
  if (accumulates) wait(summing_);
  tape_.copy_over_pcie(size);
  if (!accumulates) return;
  // FSDP2 adds on the host. DeepSpeed fetches the sum so far, and adds on the GPU.
  tape_.wait(is_fsdp2_ ? tape_.occupy(kHostStream, host_time(job_, "gpu.host_adam_gbps", size * 3))
                       : tape_.copy_over_pcie(size),
             Spent::offload);
}

void Replicas::finish_sums() {
  wait(std::exchange(summing_, {}));
  tape_.memory().free(MemoryKind::workspace, std::exchange(staging_, {}));
}

void Replicas::end_step() {
  if (!job_.trains()) return;
  const Degrees& degrees = job_.degrees;
  if (job_.has_gradient_buffer() && !overlaps_) summing_ = post_sum(job_, stage_.parameters, tape_);
  finish_sums();
  wait({tape_.latest(kDenseReplicaStream), tape_.latest(kExpertReplicaStream)});
  const int stage = degrees.stage_of(tape_.rank());
  if (job_.model().ties_embeddings && degrees.pipeline > 1 &&
      (stage == 0 || stage == degrees.pipeline - 1)) {
    const Group ends{tape_.rank() % degrees.stage_gpus(), degrees.gpus() - degrees.stage_gpus(), 2};
    const Bytes table{sum_bytes_ * model_.kinds[ModelBlocks::kLogits].parameters.dense};
    tape_.wait(tape_.post(kHostStream, CollectiveKind::all_reduce, ends, table, Spent::pipeline),
               Spent::pipeline);
  }
  optimize();
  if (!job_.gathers_weights() && !overlaps_) wait(post_gather(job_, stage_.parameters, tape_));
}

void Replicas::optimize() {
  using enum ElementwiseKind;
  const Index shard = shard_of(stage_.parameters);
  if (job_.offloads_optimizer()) {
    tape_.copy_over_pcie(gradients_for_host(job_, shard));
    tape_.occupy(kHostStream,
                 host_time(job_, "gpu.host_adam_gbps", {(kAdamReads + kAdamWrites) * shard}));
    tape_.wait(tape_.copy_over_pcie(weights_from_host(job_, shard)), Spent::offload);
  } else {
    if (sum_bytes_ < 4) stream(shard, plain, sum_bytes_, 4, Spent::optimizer);
    // One pass finds the gradients' norm, and another scales them.
    if (job_.framework().clips_gradients) stream(shard, plain, 8, 4, Spent::optimizer);
    stream(shard, optimizer, kAdamReads, kAdamWrites, Spent::optimizer);
    if (!is_fsdp2_) stream(shard, plain, 4, 2, Spent::optimizer);
  }
  if (!is_fsdp2_ && job_.training.precision == Precision::fp8)
    stream(stage_.parameters.total(), quantize, 2, 2, Spent::optimizer);
}

}  // namespace ringcast
