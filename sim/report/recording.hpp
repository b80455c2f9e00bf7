#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "sim/result/simulation.hpp"

// One simulated run, with every operation of some ranks kept. A ring of N has N x N steps, so
// keeping all ranks is only for small jobs.
namespace ringcast {

struct RecordedEvent {
  std::string_view name;
  TaskKind kind;
  Activity activity;
  Ticket ticket;
  Ticket after;
  Bytes sent;
  Bytes memory;
  Group members;              // Of a collective.
  std::vector<int> sends_to;  // Of an exchange, one for each message.
  std::vector<int> receives_from;
  Tick begin = 0;
  Tick end = 0;

  [[nodiscard]] bool is_transfer() const { return ringcast::is_transfer(kind); }
};

struct RecordedRank {
  std::vector<RecordedEvent> events;                      // In the order of issue.
  std::array<std::vector<std::size_t>, kStreams> places;  // Of each stream's events among them.

  [[nodiscard]] bool has(Ticket ticket) const {
    return ticket.count > 0 && ticket.stream < kStreams &&
           ticket.count <= places.at(ticket.stream).size();
  }
  [[nodiscard]] const RecordedEvent& at(Ticket ticket) const {
    return events[places.at(ticket.stream).at(ticket.count - 1)];
  }
  // When the allocated bytes change. An allocation counts from the start of its first user.
  [[nodiscard]] std::vector<std::pair<Tick, Bytes>> memory_over_time() const;
};

struct RecordedPass : SimulatedPhase {
  Pass pass = Pass::forward;
  std::map<int, RecordedRank> recorded;

  [[nodiscard]] int last_rank() const;     // To finish; a recorded one if several tie.
  [[nodiscard]] int fullest_rank() const;  // Likewise, of the highest peak memory.
};

using Recording = std::vector<RecordedPass>;

// Exactly these ranks.
Recording record(const Scenario& scenario, const Topology& topology, const Schedule& schedule,
                 const std::vector<int>& ranks);

// The first ranks, up to about `events` events; any slow GPU; and the last and fullest ranks.
Recording record_within(const Scenario& scenario, const Topology& topology,
                        const Schedule& schedule, std::int64_t events);

}  // namespace ringcast
