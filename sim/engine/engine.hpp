#pragma once

#include <array>
#include <functional>
#include <vector>

#include "sim/engine/task.hpp"
#include "sim/topology/topology.hpp"

// The discrete-event engine: ranks issue tasks to streams, kernels share each GPU with transfers,
// and transfers share links. Equal inputs give identical output.
namespace ringcast {

// One task, from its start (for a transfer, its posting) to its end.
struct Span {
  int rank;
  Ticket ticket;  // Reached at `end`, which identifies the task.
  TaskKind kind;
  Activity activity;
  Tick begin;
  Tick end;
};

struct EngineOptions {
  // The usable fraction of a link's bandwidth, by LinkKind.
  std::array<double, 3> link_efficiency{1, 1, 1};
  // A GPU at its power limit earns this much kernel boost for each idle second, up to the reserve.
  double power_recovery = 0;
  Seconds power_reserve{};
  Seconds rest{};                          // For which the GPUs have been idle at the start.
  std::function<void(const Span&)> trace;  // Called as each task ends, if set.
  // The programs are the same in this many lanes (see lanes.hpp). Where the topology is too, only
  // those of lane 0 are asked for.
  int lanes = 1;
};

using Breakdown = std::array<Seconds, names_of(Activity{}).size()>;

struct RankOutcome {
  Seconds finish;
  // Adds up to `finish`. Waiting for a peer that a transfer held up counts as transfer.
  Breakdown breakdown;
  Seconds transferring{};  // With any of its transfers flowing, hidden or not.
};

struct Outcome {
  Seconds time;  // Of the slowest rank.
  std::vector<RankOutcome> ranks;
  std::vector<Bytes> link_bytes;
  std::vector<Bandwidth> link_capacities;
  int lanes = 1;  // That each simulated rank stood for.
};

// Throws an InputError that says who waits for whom if the programs deadlock.
Outcome simulate(const Topology& topology, TaskSource& source, const EngineOptions& options = {});

}  // namespace ringcast
