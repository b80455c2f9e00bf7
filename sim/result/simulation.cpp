#include "sim/result/simulation.hpp"

namespace ringcast {
namespace {

// This many sections take about a twentieth of a second to simulate.
constexpr std::size_t kSectionsBetweenReports = 1 << 15;

}  // namespace

Simulation::Simulation(const Machine& machine, const Topology& topology, const Schedule& schedule)
    : topology_(topology),
      schedule_(schedule),
      pricer_(machine, schedule.declarations()),
      programs_(schedule.ranks()),
      ahead_(schedule.ranks()),
      totals_(schedule.ranks()) {
  invariant(schedule.ranks() == topology.gpus(), "a schedule has one program for each GPU");
}

SimulatedPhase Simulation::next_phase(Trace trace) {
  for (RankTotals& totals : totals_) totals = {totals.memory, totals.memory};
  reported_pairs_ = 0;
  EngineOptions options = pricer_.engine_options(phase_++);
  options.trace = std::move(trace);
  options.lanes = schedule_.lanes();
  Outcome outcome = simulate(topology_, *this, options);
  for (int rank = 0; rank < schedule_.ranks(); ++rank) {
    totals_[rank] = totals_[rank - rank % outcome.lanes];
  }
  if (report_pairs_) report();
  return {std::move(outcome), totals_, pricer_.take_usage()};
}

bool Simulation::next(int rank, Batch& batch) {
  return ahead_[rank].next(batch, [&](Batch& sections) {
    if (!programs_[rank]) programs_[rank].emplace(schedule_, rank);
    if (!programs_[rank]->next(section_)) return false;
    pricer_.price(rank, section_, sections, totals_[rank]);
    if (report_pairs_ && ++sections_ % kSectionsBetweenReports == 0) report();
    return true;
  });
}

void Simulation::report() {
  double pairs = 0;
  for (int rank = 0; rank < schedule_.ranks(); rank += schedule_.lanes()) {
    pairs += totals_[rank].pairs * schedule_.lanes();
  }
  report_pairs_(pairs - std::exchange(reported_pairs_, pairs));
}

}  // namespace ringcast
