#pragma once

#include <optional>
#include <vector>

#include "sim/costs/pricer.hpp"
#include "sim/result/read_ahead.hpp"
#include "sim/scenario/scenario.hpp"

namespace ringcast {

struct SimulatedPass {
  Outcome outcome;
  std::vector<RankTotals> ranks;
};

// One schedule on one machine, a pass at a time. The arguments must outlive it.
class Simulation final : private TaskSource {
 public:
  using Trace = std::function<void(const Span&)>;

  Simulation(const Machine& machine, const Topology& topology, const Job& job,
             const Schedule& schedule);

  // The forward pass, and on the second call the backward one.
  SimulatedPass next_pass(Trace trace = {});

 private:
  bool next(int rank, Batch& batch) override;

  const Topology& topology_;
  const Schedule& schedule_;
  Pricer pricer_;
  std::vector<std::optional<Program>> programs_;  // Only of the ranks that the engine asks for.
  std::vector<ReadAhead> ahead_;
  std::vector<RankTotals> totals_;
  Step step_;
};

}  // namespace ringcast
