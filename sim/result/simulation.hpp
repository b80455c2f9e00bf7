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
  Usage usage;  // Of the ranks that were simulated, each of which stands for `outcome.lanes`.
};

// One schedule on one machine, a phase at a time. The arguments must outlive it.
class Simulation final : private TaskSource {
 public:
  using Trace = std::function<void(const Span&)>;

  Simulation(const Machine& machine, const Topology& topology, const Schedule& schedule);

  SimulatedPhase next_phase(Trace trace = {});

  // Calls `report` now and then with the pairs of one head that were priced since its last call.
  void report_pairs_to(std::function<void(double)> report) { report_pairs_ = std::move(report); }

 private:
  bool next(int rank, Batch& batch) override;
  void report();

  const Topology& topology_;
  const Schedule& schedule_;
  Pricer pricer_;
  std::vector<std::optional<Program>> programs_;  // Only of the ranks that the engine asks for.
  std::vector<ReadAhead> ahead_;
  std::vector<RankTotals> totals_;
  std::size_t phase_ = 0;
  Section section_;
  std::function<void(double)> report_pairs_;
  std::size_t sections_ = 0;
  double reported_pairs_ = 0;
};

}  // namespace ringcast
