#include "sim/result/explanation.hpp"

#include "sim/costs/attention_cost.hpp"

namespace ringcast {
namespace {

// Below this share of the time, an overhead is not what anyone should work on.
constexpr double kNotableShare = 0.15;
constexpr double kSlowGpuShare = 0.05;
constexpr double kSaturated = 0.7;
constexpr Bytes kLargeMask = mebibytes(4096);

Evidence evidence_for(const Machine& machine, Activity activity, std::string topic,
                      const std::string& parameter) {
  const Parameter& found = machine.profile->at(parameter);
  return {std::move(topic), found.basis, found.source, activity};
}

bool has_mixed_tiles(const Job& job) {
  const Tiling tiling = tiling_of(job.kernel, job.mask, job.shape);
  return !tiling.gathers_blocks && is_block_sparse(job.mask.kind) &&
         (job.mask.kind == MaskKind::variable_block || job.mask.block % tiling.forward.owned != 0);
}

void add_evidence(Prediction& prediction) {
  const Machine& machine = prediction.scenario.machine;
  const Job& job = prediction.scenario.job;
  Activity activity = Activity::attention;
  const auto add = [&](std::string topic, const std::string& parameter) {
    prediction.evidence.push_back(evidence_for(machine, activity, std::move(topic), parameter));
  };
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    if (pass == Pass::backward && !prediction.backward) continue;
    add(fmt::format("{} {}", name_of(job.kernel), name_of(pass)),
        KernelParameters::prefix(job.kernel, pass) + "efficiency");
  }
  if (job.kernel == Kernel::cudnn && !is_plain(job.mask.kind)) {
    const char* variant = has_window(job.mask.kind) ? "window_factor" : "ragged_factor";
    add("cudnn on this mask", KernelParameters::prefix(job.kernel, Pass::forward) + variant);
  }
  if (has_mixed_tiles(job)) {
    prediction.evidence.push_back(
        {"flex's mask_mod", Basis::assumed, "one table lookup", activity});
  }
  if (machine.gpus == 1) return;
  const std::string_view library = name_of(job.implementation);
  activity = Activity::auxiliary;
  add(fmt::format("{}'s copies", library), fmt::format("{}.copy_efficiency", library));
  activity = Activity::host;
  add(fmt::format("{}'s launches", library), fmt::format("{}.host_us", library));
  activity = Activity::waiting;
  add("slowdown beside transfers", "gpu.sm_sensitivity");
  for (Evidence& item : transfer_evidence(machine)) prediction.evidence.push_back(std::move(item));
}

void add_notes(Prediction& prediction) {
  const Scenario& scenario = prediction.scenario;
  const Cluster& cluster = scenario.machine.cluster;
  prediction.notes = scenario.notes;
  const bool one_leaf = cluster.leaf_group_of(scenario.machine.gpus - 1) == 0;
  if (cluster.oversubscription > 1 && one_leaf && cluster.fabric != Fabric::graph) {
    prediction.notes.push_back(fmt::format(
        "oversubscription matters little or not at all: the job fits under one leaf switch of {} "
        "nodes. Set nodes_per_leaf if yours are smaller.",
        cluster.nodes_per_leaf));
  }
  const Bytes dense_mask{scenario.job.mask.tokens * scenario.job.mask.kv_tokens};
  if (dense_mask >= kLargeMask && dense_mask > prediction.total.peak_memory * 16) {
    prediction.notes.push_back(fmt::format(
        "A dense mask of this length would take {}: see that no data loader builds one.",
        describe(dense_mask)));
  }
  if (has_mixed_tiles(scenario.job)) {
    prediction.notes.emplace_back(
        "flex pays for its mask_mod in every tile that mixes kept and dropped blocks. This prices "
        "one table lookup; LongCA-bench's published forward rates are about half of that one's.");
  }
  if (!has_backward(scenario.job.kernel)) {
    prediction.notes.push_back(
        fmt::format("{} has no backward pass, so the total is the forward pass alone.",
                    name_of(scenario.job.kernel)));
  }
}

std::string transfer_sentence(const PassPrediction& total, double share) {
  const std::string start =
      fmt::format("Exposed transfers are the bottleneck ({:.0f}% of the time)", 100 * share);
  if (!total.busiest_link) return start + ".";
  const LinkLoad& link = *total.busiest_link;
  return fmt::format("{}: {} is {:.0f}% busy{}.", start, link.name, 100 * link.utilisation,
                     link.utilisation >= kSaturated
                         ? ", so a faster link or fewer bytes would help"
                         : ", so the limit is what one NCCL send gets, or the lack of overlap");
}

std::string bottleneck_sentence(const Prediction& prediction) {
  const PassPrediction& total = prediction.total;
  if (!prediction.fits) {
    return fmt::format("Memory is the bottleneck: attention alone needs {} on a GPU that has {}.",
                       describe(total.peak_memory),
                       describe(prediction.scenario.machine.cluster.gpu.memory));
  }
  const auto share = [&](Activity activity) {
    return total.breakdown.at(static_cast<std::size_t>(activity)) / total.time;
  };
  // The rank that finishes last does not wait: imbalance shows as its extra attention time.
  const double uneven =
      share(Activity::waiting) + share(Activity::attention) * (1 - 1 / prediction.imbalance);
  const double largest = std::max(
      {uneven, share(Activity::transfer), share(Activity::auxiliary), share(Activity::host)});
  const Machine& machine = prediction.scenario.machine;
  std::pair<int, double> slowest{0, 1};
  for (const auto& gpu : machine.cluster.gpu_speeds) {
    if (gpu.first < machine.gpus && gpu.second < slowest.second) slowest = gpu;
  }
  if (share(Activity::attention) * (1 - slowest.second) > std::max(largest, kSlowGpuShare)) {
    return fmt::format(
        "GPU {} is the bottleneck: it runs at {:.0f}% speed, and the others wait for it.",
        slowest.first, 100 * slowest.second);
  }
  if (largest < kNotableShare) {
    return fmt::format("The {} attention kernel is the bottleneck ({:.0f}% of the time).",
                       name_of(prediction.scenario.job.kernel), 100 * share(Activity::attention));
  }
  if (largest == share(Activity::transfer)) return transfer_sentence(total, largest);
  if (largest == uneven) {
    return fmt::format(
        "Imbalance between ranks is the bottleneck ({:.0f}% of the time): the busiest computes "
        "{:.2f} times the mean, and others wait for it.",
        100 * largest, prediction.imbalance);
  }
  return fmt::format("{} the bottleneck ({:.0f}% of the time): the steps are too small.",
                     largest == share(Activity::host) ? "Launching work from the host is"
                                                      : "Copies and merges are",
                     100 * largest);
}

}  // namespace

std::vector<Evidence> transfer_evidence(const Machine& machine) {
  const LinkKind near = machine.cluster.transport(0, 1);
  const LinkKind far = machine.cluster.transport(0, machine.gpus - 1);
  std::vector<Evidence> evidence;
  for (const LinkKind kind : all_of<LinkKind>()) {
    if (kind != near && kind != far) continue;
    evidence.push_back(evidence_for(machine, Activity::transfer,
                                    fmt::format("{} transfers", name_of(kind)),
                                    fmt::format("nccl.{}_efficiency", name_of(kind))));
  }
  return evidence;
}

void explain(Prediction& prediction) {
  add_evidence(prediction);
  add_notes(prediction);
  prediction.bottleneck = bottleneck_sentence(prediction);
}

}  // namespace ringcast
