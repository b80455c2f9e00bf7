// Simulates a schedule and keeps every operation of chosen ranks. A ring of N ranks runs N x N ring
// steps in all, so only a small job can keep every rank.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "sim/result/simulation.hpp"

namespace ringcast {

struct RecordedEvent {
  std::string_view name;
  TaskKind kind;
  Activity activity;
  Ticket ticket;
  Ticket after;
  Bytes sent;
  Bytes memory;
  Group members;              // A collective's ranks.
  std::vector<int> sends_to;  // An exchange's peers, one for each message.
  std::vector<int> receives_from;
  Tick begin = 0;
  Tick end = 0;

  [[nodiscard]] bool is_transfer() const { return ringcast::is_transfer(kind); }
};

struct RecordedRank {
  std::vector<RecordedEvent> events;                      // In the order of issue.
  std::array<std::vector<std::size_t>, kStreams> places;  // Each stream's indices into `events`.

  [[nodiscard]] bool has(Ticket ticket) const {
    return ticket.count > 0 && ticket.stream < kStreams &&
           ticket.count <= places.at(ticket.stream).size();
  }
  [[nodiscard]] const RecordedEvent& at(Ticket ticket) const {
    return events[places.at(ticket.stream).at(ticket.count - 1)];
  }
  // Each time at which the allocated bytes change, with the new total. An allocation counts from
  // the start of the first operation that uses it.
  [[nodiscard]] std::vector<std::pair<Tick, Bytes>> memory_over_time() const;
};

struct RecordedPass : SimulatedPhase {
  Pass pass = Pass::forward;
  std::map<int, RecordedRank> recorded;

  [[nodiscard]] int last_rank() const;  // The last to finish. A tie goes to a recorded rank.
  // The one with the highest peak memory, with ties as above.
  [[nodiscard]] int fullest_rank() const;
};

using Recording = std::vector<RecordedPass>;

// Records exactly these ranks.
Recording record(const Scenario& scenario, const Topology& topology, const Schedule& schedule,
                 const std::vector<int>& ranks);

// Records the first ranks, up to about `events` events. It adds a few slow GPUs if there are any,
// the rank that finishes last, and the rank that uses most memory.
Recording record_within(const Scenario& scenario, const Topology& topology,
                        const Schedule& schedule, std::int64_t events);

}  // namespace ringcast
