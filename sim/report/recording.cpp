#include "sim/report/recording.hpp"

#include <set>

#include "sim/report/priced_program.hpp"

namespace ringcast {
namespace {

constexpr std::int64_t kFewestRecorded = 2;
constexpr std::size_t kMostSlowGpus = 4;

void add_event(const PricedOperation& priced, RecordedRank& rank) {
  const Task& task = priced.task;
  rank.places.at(priced.ticket.stream).push_back(rank.events.size());
  RecordedEvent& event =
      rank.events.emplace_back(RecordedEvent{priced.name(), task.kind, task.activity, priced.ticket,
                                             priced.operation.after, priced.sent, priced.memory});
  if (task.kind == TaskKind::collective) {
    event.members = task.group;
  } else if (const auto* exchange = std::get_if<Exchange>(&priced.operation.action)) {
    for (const Message& send : priced.section.messages_in(exchange->sends)) {
      event.sends_to.push_back(send.peer);
    }
    for (const Message& receive : priced.section.messages_in(exchange->receives)) {
      event.receives_from.push_back(receive.peer);
    }
  }
}

template <class Measure>
int highest_rank(const RecordedPass& pass, Measure measure) {
  const auto score = [&](int rank) {
    return std::pair(measure(rank), pass.recorded.contains(rank));
  };
  int best = 0;
  for (int rank = 1; rank < std::ssize(pass.ranks); ++rank) {
    if (score(rank) > score(best)) best = rank;
  }
  return best;
}

}  // namespace

std::vector<std::pair<Tick, Bytes>> RecordedRank::memory_over_time() const {
  // The host does not wait for transfers or waits, so only kernels advance the time here.
  std::vector<std::pair<Tick, Bytes>> changes;
  Tick now = 0;
  for (const RecordedEvent& event : events) {
    const bool is_kernel = event.kind == TaskKind::kernel;
    if (is_kernel) now = std::max(now, event.begin);
    if (!changes.empty() && changes.back().first == now) {
      changes.back().second = std::max(changes.back().second, event.memory);
    } else if (changes.empty() || changes.back().second != event.memory) {
      changes.emplace_back(now, event.memory);
    }
    if (is_kernel) now = std::max(now, event.end);
  }
  return changes;
}

int RecordedPass::last_rank() const {
  return highest_rank(*this, [&](int rank) { return outcome.ranks[rank].finish; });
}

int RecordedPass::fullest_rank() const {
  return highest_rank(*this, [&](int rank) { return ranks[rank].peak_memory; });
}

Recording record(const Scenario& scenario, const Topology& topology, const Schedule& schedule,
                 const std::vector<int>& ranks) {
  Recording recording(schedule.declarations().phases.size());
  PricedPrograms programs(scenario, schedule);
  for (const int rank : ranks) {
    for (RecordedPass& pass : recording) pass.recorded[rank] = {};
    programs.for_each(rank, [&](const PricedOperation& priced) {
      add_event(priced, recording.at(static_cast<std::size_t>(priced.pass)).recorded[rank]);
    });
  }
  Simulation simulation(scenario.machine, topology, schedule);
  for (std::size_t index = 0; index < recording.size(); ++index) {
    RecordedPass& pass = recording[index];
    pass.pass = static_cast<Pass>(index);
    std::vector<RecordedRank*> by_rank(schedule.ranks());
    for (auto& [rank, recorded] : pass.recorded) by_rank[rank] = &recorded;
    static_cast<SimulatedPhase&>(pass) = simulation.next_phase([&](const Span& span) {
      RecordedRank* rank = by_rank[span.rank];
      if (rank == nullptr) return;
      RecordedEvent& event =
          rank->events[rank->places.at(span.ticket.stream).at(span.ticket.count - 1)];
      event.begin = span.begin;
      event.end = span.end;
    });
  }
  return recording;
}

Recording record_within(const Scenario& scenario, const Topology& topology,
                        const Schedule& schedule, std::int64_t events) {
  PricedPrograms programs(scenario, schedule);
  std::set<int> ranks;
  for (const auto& [rank, speed] : scenario.machine.cluster.gpu_speeds) {
    if (rank < schedule.ranks() && ranks.size() < kMostSlowGpus) ranks.insert(rank);
  }
  for (int rank = 0; rank < schedule.ranks(); ++rank) {
    events -= programs.size_of(rank);
    if (events < 0 && rank >= kFewestRecorded) break;
    ranks.insert(rank);
  }
  Recording recording = record(scenario, topology, schedule, {ranks.begin(), ranks.end()});
  const std::size_t before = ranks.size();
  for (const RecordedPass& pass : recording) ranks.insert({pass.last_rank(), pass.fullest_rank()});
  if (ranks.size() == before) return recording;
  recording.clear();
  return record(scenario, topology, schedule, {ranks.begin(), ranks.end()});
}

}  // namespace ringcast
