#include "sim/step/capacity.hpp"

#include <cmath>

namespace ringcast {
namespace {

int communicators_of(const StepJob& job) {
  const Degrees& degrees = job.degrees;
  const Split& split = job.main().split;
  const int expert_replicas = degrees.expert > 1 ? degrees.expert_replicas(0).size : 1;
  const std::array sizes{
      degrees.tensor, split.ulysses,   split.ring,      degrees.dense_replicas(0).size,
      degrees.expert, expert_replicas, degrees.pipeline};
  // FSDP2 sums unsharded gradients through NCCL even on one GPU.
  const bool sums_alone = job.framework().weights == WeightStorage::fsdp2 && job.trains() &&
                          job.training.sharding == Sharding::none &&
                          degrees.dense_replicas(0).size == 1;
  return static_cast<int>(std::ranges::count_if(sizes, [](int size) { return size > 1; })) +
         (sums_alone ? 1 : 0);
}

SettledStep settle_with(StepJob job, DataType gradient_type, const StepOptions& options) {
  job.training.gradient_type = gradient_type;
  SimulatedStep simulated = simulate_step(job, options);
  const Bytes needed = needed_memory(job, simulated.fullest().memory.total);
  const bool fits = needed <= job.machine.cluster.gpu.memory;
  return {std::move(job), std::move(simulated), needed, fits};
}

}  // namespace

Bytes needed_memory(const StepJob& job, Bytes allocated) {
  const Profile& profile = *job.machine.profile;
  const double mebibytes_besides = profile.at("gpu.context_mib").value +
                                   communicators_of(job) * profile.at("gpu.communicator_mib").value;
  return allocated + Bytes{std::llround(static_cast<double>(allocated.value) *
                                            job.framework().allocator_reserve +
                                        mebibytes_besides * 0x1p20)};
}

SettledStep settle_step(const StepJob& job, const StepOptions& options) {
  SettledStep first = settle_with(job, job.gradient_type(), options);
  if (first.fits || job.training.gradient_type || !job.trains()) return first;
  // No narrower type saves more than the gradients and their staging buffers take.
  const MemoryUse& memory = first.simulated.fullest().memory;
  const Bytes least =
      memory.total - memory.of(MemoryKind::gradients) - memory.of(MemoryKind::workspace);
  if (needed_memory(job, least) > job.machine.cluster.gpu.memory) return first;
  for (const DataType type : std::span(job.framework().gradient_types).subspan(1)) {
    if (SettledStep other = settle_with(job, type, options); other.fits) return other;
  }
  return first;
}

}  // namespace ringcast
