#include <cmath>

#include "calibration/fit/observation_parts.hpp"
#include "calibration/fit/observations.hpp"
#include "sim/result/collective.hpp"

namespace ringcast {
namespace {

struct JobReach {
  LinkKind local;
  bool network;
};

JobReach reach_of(const Machine& machine) {
  const Cluster& cluster = machine.cluster;
  const int last_nearby = std::min(machine.gpus, cluster.island_size()) - 1;
  return {last_nearby > 0 ? cluster.transport(0, last_nearby) : LinkKind::network,
          machine.gpus > cluster.island_size()};
}

std::vector<Freedom> collective_freedoms(const Machine& machine, CollectiveKind kind) {
  const bool sends = kind == CollectiveKind::sendrecv || kind == CollectiveKind::alltoall;
  const bool network = reach_of(machine).network;
  std::vector<Freedom> freedoms = link_freedoms(machine, sends, 0.4);
  const auto add = [&](bool applies, const char* name, double spread) {
    if (applies) freedoms.push_back({name, spread});
  };
  add(true, "nccl.start_us", 0.7);
  add(sends && network, "nccl.network_start_us", 0.7);
  add(kind == CollectiveKind::alltoall, "nccl.peer_start_us", 0.7);
  add(!sends, "nccl.ring_efficiency", 0.1);
  add(!sends, "nccl.hop_scale", 0.5);
  add(!sends && network, "nccl.network_hop_scale", 0.5);
  add(kind == CollectiveKind::all_reduce, "nccl.tree_efficiency", 0.2);
  add(kind == CollectiveKind::all_reduce, "nccl.switch_efficiency", 0.2);
  return freedoms;
}

}  // namespace

std::vector<Freedom> link_freedoms(const Machine& machine, bool sends, double spread) {
  const JobReach reach = reach_of(machine);
  std::vector<Freedom> freedoms;
  for (const LinkKind kind : all_of<LinkKind>()) {
    if (kind == LinkKind::network ? !reach.network : kind != reach.local) continue;
    freedoms.push_back({fmt::format("nccl.{}_efficiency", name_of(kind)), spread});
    const bool spans = kind == LinkKind::nvlink && reach.network;
    if (sends) {
      freedoms.push_back(
          {fmt::format("nccl.{}_channel_GBps", spans ? "spanning" : name_of(kind)), spread});
    }
  }
  return freedoms;
}

std::vector<Observation> observe_collectives(const std::vector<CollectiveMeasurement>& rows) {
  std::vector<Observation> observations;
  FoldDealer folds;
  for (const CollectiveMeasurement& row : rows) {
    at_place(row.place, [&] {
      const Machine machine = resolve_machine(row.keys);
      check_collective_size(row.keys, machine, row.kind);
      const auto topology = std::make_shared<const Topology>(machine.cluster, machine.gpus);
      Observation& seen = observations.emplace_back(observation_of(
          row, machine,
          folds.fold_of(fmt::format("{} {} {}", name_of(row.kind), machine.gpus, row.size.value))));
      // Attention sends megabytes, so calls that are all latency count for less.
      seen.noise = row.size < mebibytes(1) ? 0.15 : 0.03;
      seen.freedoms = collective_freedoms(machine, row.kind);
      seen.covers = {collective_use(machine, row.kind, row.size)};
      seen.log_error = [&row, machine, topology](const Profile& profile) {
        return std::log(
            time_collective(priced_by(machine, profile), *topology, row.kind, row.size) / row.time);
      };
      seen.explain_miss = [error = seen.log_error](const Profile& profile) {
        return explain_collective_miss(std::exp(-error(profile)));
      };
    });
  }
  return observations;
}

}  // namespace ringcast
