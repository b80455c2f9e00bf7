#include "calibration/fit/observations.hpp"

#include <cmath>

#include "sim/costs/attention_cost.hpp"
#include "sim/costs/nccl.hpp"
#include "sim/result/collective.hpp"

namespace ringcast {
namespace {

constexpr std::size_t kFolds = 5;
constexpr std::size_t kPacksForSlopes = 4;

// Numbers the distinct keys as they come, and deals them out to the folds in turn.
class FoldDealer {
 public:
  std::string fold_of(const std::string& key) {
    return std::to_string(seen_.try_emplace(key, seen_.size()).first->second % kFolds);
  }

 private:
  std::map<std::string, std::size_t> seen_;
};

std::vector<Pass> passes_in(Pass pass) {
  return pass == Pass::total ? std::vector{Pass::forward, Pass::backward} : std::vector{pass};
}

std::string shape_key(const Scenario& scenario) {
  std::string key;
  for (const auto& [name, value] : scenario.keys) {
    if (name == "strategy") break;
    if (name != "cluster") key += value + " ";
  }
  return key;
}

Freedom kernel_freedom(const std::string& prefix, std::string_view field, const Profile& prior) {
  Freedom freedom{prefix + std::string(field), 0.7};
  if (prior.at(freedom.parameter).basis != Basis::assumed) freedom.spread = 0.3;
  if (field == "efficiency") freedom.spread = 0.5;
  if (field.ends_with("_factor")) freedom.spread = field == "causal_factor" ? 0.05 : 0.15;
  if (field == "mixed_factor") freedom.spread = 0.5;
  if (field == "idle_cost") freedom = {freedom.parameter, 0.3, 1};
  return freedom;
}

// The bare kernel's time needs no simulation, so the work is counted once.
std::function<double(const Profile&)> kernel_error(const MeasuredRun& run) {
  const Job& job = run.scenario.job;
  std::vector<std::pair<Work, Flops>> packs;
  for (const Pack& pack : run.scenario.packs) {
    const Mask mask(job.mask, pack, job.shape.kv_heads);
    packs.emplace_back(job.undivided_work(mask), job.flops(mask.pairs(), run.row.pass));
  }
  return [&run, &job, packs](const Profile& profile) {
    std::vector<Seconds> times(packs.size());
    for (const Pass pass : passes_in(run.row.pass)) {
      const AttentionCost cost(KernelParameters::read(profile, job.kernel, pass),
                               run.scenario.machine.cluster.gpu, job.kernel, pass, job.mask,
                               job.shape);
      for (std::size_t i = 0; i < packs.size(); ++i) {
        times[i] += cost.time(packs[i].first, job.mask.tokens, job.mask.kv_tokens, job.shape.heads,
                              job.shape.kv_heads);
      }
    }
    const auto count = static_cast<double>(packs.size());
    Seconds time{};
    FlopRate rate;
    for (std::size_t i = 0; i < packs.size(); ++i) {
      time += times[i] / count;
      rate += packs[i].second / times[i] / count;
    }
    return std::log(run.time_ratio(time, rate));
  };
}

std::function<double(const Profile&)> run_error(const MeasuredRun& run) {
  return [run](const Profile& profile) {
    const PassPrediction pass = run.predict_with(profile);
    return std::log(run.time_ratio(pass.time, pass.rate_per_gpu));
  };
}

struct Reach {
  LinkKind local;
  bool network;
};

Reach reach_of(const Machine& machine) {
  const Cluster& cluster = machine.cluster;
  const int last_nearby = std::min(machine.gpus, cluster.island_size()) - 1;
  return {last_nearby > 0 ? cluster.transport(0, last_nearby) : LinkKind::network,
          machine.gpus > cluster.island_size()};
}

std::vector<Freedom> link_freedoms(const Machine& machine, bool sends, double spread) {
  const Reach reach = reach_of(machine);
  std::vector<Freedom> freedoms;
  for (const LinkKind kind : all_of<LinkKind>()) {
    if (kind == LinkKind::network ? !reach.network : kind != reach.local) continue;
    freedoms.push_back({fmt::format("nccl.{}_efficiency", name_of(kind)), spread, 1});
    const bool spans = kind == LinkKind::nvlink && reach.network;
    if (sends) {
      freedoms.push_back(
          {fmt::format("nccl.{}_channel_GBps", spans ? "spanning" : name_of(kind)), spread});
    }
  }
  return freedoms;
}

std::vector<Freedom> collective_freedoms(const Machine& machine, CollectiveKind kind) {
  const bool sends = kind == CollectiveKind::sendrecv || kind == CollectiveKind::alltoall;
  const bool network = reach_of(machine).network;
  std::vector<Freedom> freedoms = link_freedoms(machine, sends, 0.4);
  const auto add = [&](bool applies, const char* name, double spread, double most = 1e3) {
    if (applies) freedoms.push_back({name, spread, most});
  };
  add(true, "nccl.start_us", 0.7);
  add(sends && network, "nccl.network_start_us", 0.7);
  add(kind == CollectiveKind::alltoall, "nccl.peer_start_us", 0.7);
  add(!sends, "nccl.ring_efficiency", 0.1, 1);
  add(!sends, "nccl.hop_scale", 0.5);
  add(!sends && network, "nccl.network_hop_scale", 0.5);
  add(kind == CollectiveKind::all_reduce, "nccl.tree_efficiency", 0.2, 1);
  add(kind == CollectiveKind::all_reduce, "nccl.switch_efficiency", 0.2, 1);
  return freedoms;
}

std::vector<Freedom> run_freedoms(const MeasuredRun& run, const Profile& prior) {
  const Job& job = run.scenario.job;
  // Someone else's runs do not overrule what was timed directly, on this kind of GPU or link.
  std::vector<Freedom> freedoms;
  const auto drop_known = [&](Basis strongest_to_move) {
    std::erase_if(freedoms, [&](const Freedom& freedom) {
      return run.row.published && prior.at(freedom.parameter).basis < strongest_to_move;
    });
  };
  freedoms = link_freedoms(run.scenario.machine, true, 0.15);
  drop_known(Basis::assumed);
  for (const Pass pass : passes_in(run.row.pass)) {
    const std::string prefix = KernelParameters::prefix(job.kernel, pass);
    freedoms.push_back({prefix + "efficiency", 0.1});
    if (has_documents(job.mask.kind)) {
      freedoms.push_back({prefix + "empty_us", 1});
      freedoms.push_back({prefix + "block_us", 0.3});
      freedoms.push_back({prefix + "ragged_factor", 0.03});
      if (pass == Pass::backward) {
        for (const char* rows : {"query_bytes", "group_bytes"})
          freedoms.push_back({prefix + rows, 0.4});
      }
    }
    if (job.mask.kind != MaskKind::full && job.mask.kind != MaskKind::full_document)
      freedoms.push_back({prefix + "causal_factor", 0.03});
    if (job.shape.head_dim != 128) freedoms.push_back({prefix + "softmax_dim", 0.3});
  }
  freedoms.push_back({"gpu.sm_sensitivity", 0.3, 1});
  freedoms.push_back({"gpu.burst_gain", 0.7, 0.2});
  drop_known(Basis::published);
  const std::string_view library = name_of(job.implementation);
  freedoms.push_back({fmt::format("{}.host_us", library), 0.7, 1e3, true});
  freedoms.push_back({fmt::format("{}.copy_efficiency", library), 0.4, 1, true});
  if (reach_of(run.scenario.machine).network) {
    freedoms.push_back({fmt::format("{}.channel_efficiency", library), 0.15, 1.5, true});
  }
  return freedoms;
}

}  // namespace

std::vector<Observation> observe_kernels(const std::vector<MeasuredRun>& runs,
                                         const Profiles& priors) {
  std::vector<Observation> observations;
  FoldDealer folds;
  for (const MeasuredRun& run : runs) {
    if (run.scenario.machine.gpus > 1) continue;
    std::vector<Freedom> freedoms;
    for (const Pass pass : passes_in(run.row.pass)) {
      for (const auto& [field, member] : KernelParameters::fields()) {
        freedoms.push_back(kernel_freedom(KernelParameters::prefix(run.scenario.job.kernel, pass),
                                          field, priors.at(run.gpu())));
      }
    }
    observations.push_back({run.gpu(), run.row.source, run.row.published,
                            folds.fold_of(shape_key(run.scenario)), 0.02, std::move(freedoms),
                            kernel_error(run)});
  }
  return observations;
}

std::vector<Observation> observe_collectives(const std::vector<CollectiveMeasurement>& rows) {
  std::vector<Observation> observations;
  FoldDealer folds;
  for (const CollectiveMeasurement& row : rows) {
    at_row(row.place, [&] {
      const Machine machine = resolve_machine(row.keys);
      check_collective_size(row.keys, machine, row.kind);
      const auto topology = std::make_shared<const Topology>(machine.cluster, machine.gpus);
      // Attention sends megabytes, so calls that are all latency count for less.
      const double noise = row.size < mebibytes(1) ? 0.15 : 0.03;
      observations.push_back(
          {machine.cluster.profile, row.source, row.published,
           folds.fold_of(fmt::format("{} {} {}", name_of(row.kind), machine.gpus, row.size.value)),
           noise, collective_freedoms(machine, row.kind),
           [&row, machine, topology](const Profile& profile) {
             return std::log(
                 time_collective(priced_by(machine, profile), *topology, row.kind, row.size) /
                 row.time);
           }});
    });
  }
  return observations;
}

std::vector<Observation> observe_runs(const std::vector<MeasuredRun>& runs,
                                      const Profiles& priors) {
  std::vector<Observation> observations;
  for (const MeasuredRun& run : runs) {
    if (run.scenario.machine.gpus == 1) continue;
    MeasuredRun on_few_packs = run;
    on_few_packs.scenario.packs.resize(std::min(run.scenario.packs.size(), kPacksForSlopes));
    observations.push_back({run.gpu(), run.row.source, run.row.published, run.group, 0.02,
                            run_freedoms(run, priors.at(run.gpu())), run_error(run),
                            run_error(on_few_packs)});
  }
  return observations;
}

}  // namespace ringcast
