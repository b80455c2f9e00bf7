#include "sim/result/simulation.hpp"

namespace ringcast {
Simulation::Simulation(const Machine& machine, const Topology& topology, const Job& job,
                       const Schedule& schedule)
    : topology_(topology),
      pricer_(job, machine.cluster, *machine.profile, machine.nccl_minor),
      totals_(schedule.ranks()) {
  invariant(schedule.ranks() == topology.gpus(), "a schedule has one program for each GPU");
  programs_.reserve(schedule.ranks());
  for (int rank = 0; rank < schedule.ranks(); ++rank) programs_.emplace_back(schedule, rank);
}

SimulatedPass Simulation::next_pass(Trace trace) {
  for (RankTotals& totals : totals_) totals = {totals.memory, totals.memory};
  EngineOptions options = pricer_.engine_options();
  options.trace = std::move(trace);
  Outcome outcome = simulate(topology_, *this, options);
  return {std::move(outcome), totals_};
}

bool Simulation::next(int rank, Batch& batch) {
  if (!programs_[rank].next(step_)) return false;
  pricer_.price(rank, step_, batch, totals_[rank]);
  return true;
}

}  // namespace ringcast
