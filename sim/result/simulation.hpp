// Connects a schedule to the engine: it prices each section as the engine asks for it.
#pragma once

#include <optional>
#include <vector>

#include "sim/costs/pricer.hpp"
#include "sim/result/read_ahead.hpp"
#include "sim/scenario/scenario.hpp"

namespace ringcast {

struct SimulatedPhase {
  Outcome outcome;
  std::vector<RankTotals> ranks;
  Usage usage;  // Covers only the simulated ranks, each of which stands for `outcome.lanes` ranks.
};

// Simulates one schedule on one machine, a phase at a time. The arguments must outlive it.
class Simulation final : private TaskSource {
 public:
  using Trace = std::function<void(const Span&)>;

  Simulation(const Machine& machine, const Topology& topology, const Schedule& schedule);

  SimulatedPhase next_phase(Trace trace = {});

  // Reports progress: `report` is called regularly with the number of query-key pairs, for one
  // head, that were priced since its last call.
  void report_pairs_to(std::function<void(double)> report) { report_pairs_ = std::move(report); }

 private:
  bool next(int rank, Batch& batch) override;
  void report();

  const Topology& topology_;
  const Schedule& schedule_;
  Pricer pricer_;
  std::vector<std::optional<Program>> programs_;  // Set only for the ranks that are simulated.
  std::vector<ReadAhead> ahead_;
  std::vector<RankTotals> totals_;
  std::size_t phase_ = 0;
  Section section_;
  std::function<void(double)> report_pairs_;
  std::size_t sections_ = 0;
  double reported_pairs_ = 0;
};

}  // namespace ringcast
