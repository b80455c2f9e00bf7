#include "sim/result/simulation.hpp"

namespace ringcast {

Simulation::Simulation(const Machine& machine, const Topology& topology, const Job& job,
                       const Schedule& schedule)
    : topology_(topology),
      schedule_(schedule),
      pricer_(job, machine.cluster, *machine.profile, machine.nccl_minor),
      programs_(schedule.ranks()),
      ahead_(schedule.ranks()),
      totals_(schedule.ranks()) {
  invariant(schedule.ranks() == topology.gpus(), "a schedule has one program for each GPU");
}

SimulatedPass Simulation::next_pass(Trace trace) {
  for (RankTotals& totals : totals_) totals = {totals.memory, totals.memory};
  EngineOptions options = pricer_.engine_options();
  options.trace = std::move(trace);
  options.lanes = schedule_.lanes();
  Outcome outcome = simulate(topology_, *this, options);
  for (int rank = 0; rank < schedule_.ranks(); ++rank) {
    totals_[rank] = totals_[rank - rank % outcome.lanes];
  }
  return {std::move(outcome), totals_};
}

bool Simulation::next(int rank, Batch& batch) {
  return ahead_[rank].next(batch, [&](Batch& steps) {
    if (!programs_[rank]) programs_[rank].emplace(schedule_, rank);
    if (!programs_[rank]->next(step_)) return false;
    pricer_.price(rank, step_, steps, totals_[rank]);
    return true;
  });
}

}  // namespace ringcast
