#include "sim/report/critical_path.hpp"

#include <tuple>

namespace ringcast {
namespace {

struct Located {
  int rank;
  const RecordedEvent* event;
};

// Matches transfers across ranks. The n-th send to a peer on a stream matches that peer's n-th
// receive, and collectives match likewise.
class Rendezvous {
 public:
  explicit Rendezvous(const RecordedPass& pass) : pass_(pass) {
    for (const auto& [rank, recorded] : pass.recorded) {
      for (const RecordedEvent& event : recorded.events) {
        const Stream stream = event.ticket.stream;
        for (const int to : event.sends_to) sends_[{rank, to, stream}].push_back(&event);
        for (const int from : event.receives_from)
          receives_[{rank, from, stream}].push_back(&event);
        if (event.kind == TaskKind::collective)
          calls_[{rank, event.members, stream}].push_back(&event);
      }
    }
  }

  // Returns whichever was posted last: this transfer, or one that it is matched with.
  [[nodiscard]] Located last_posted(Located own) const {
    const RecordedEvent& event = *own.event;
    const Stream stream = event.ticket.stream;
    Located last = own;
    const auto meet = [&](const Events& mine, int peer, const auto& lists, const auto& key) {
      const auto theirs = lists.find(key);
      const std::size_t nth = std::upper_bound(mine.begin(), mine.end(), &event) - mine.begin();
      if (theirs == lists.end() || nth > theirs->second.size()) return;
      const RecordedEvent* met = theirs->second[nth - 1];
      if (met->begin > last.event->begin && met->begin < event.end) last = {peer, met};
    };
    for (const int to : event.sends_to) {
      meet(sends_.at({own.rank, to, stream}), to, receives_, MessageKey{to, own.rank, stream});
    }
    for (const int from : event.receives_from) {
      meet(receives_.at({own.rank, from, stream}), from, sends_,
           MessageKey{from, own.rank, stream});
    }
    if (event.kind != TaskKind::collective) return last;
    const Events& mine = calls_.at({own.rank, event.members, stream});
    for (const auto& [peer, recorded] : pass_.recorded) {
      meet(mine, peer, calls_, std::tuple(peer, event.members, stream));
    }
    return last;
  }

 private:
  // One rank's events, so addresses rise in the order of issue.
  using Events = std::vector<const RecordedEvent*>;
  using MessageKey = std::tuple<int, int, Stream>;

  const RecordedPass& pass_;
  std::map<MessageKey, Events> sends_;
  std::map<MessageKey, Events> receives_;
  std::map<std::tuple<int, Group, Stream>, Events> calls_;
};

// Among the events of its own rank that this event could have waited for, returns the last to end.
const RecordedEvent* holder_of(const RecordedEvent& event, const RecordedRank& rank) {
  const RecordedEvent* latest = nullptr;
  const auto consider = [&](const RecordedEvent& other) {
    if (latest == nullptr || other.end > latest->end) latest = &other;
  };
  for (const Ticket ticket : {event.after, Ticket{event.ticket.stream, event.ticket.count - 1}}) {
    if (rank.has(ticket)) consider(rank.at(ticket));
  }
  // It may also have waited for the GPU: look for a kernel that ended just as it started.
  for (const std::vector<std::size_t>& places : rank.places) {
    const auto found = std::partition_point(places.begin(), places.end(), [&](std::size_t place) {
      return rank.events[place].end < event.begin;
    });
    if (found == places.end()) continue;
    const RecordedEvent& other = rank.events[*found];
    if (other.kind == TaskKind::kernel && other.end == event.begin && other.begin < other.end)
      consider(other);
  }
  return latest;
}

Located last_event(const RecordedPass& pass) {
  Located last{0, nullptr};
  for (const auto& [rank, recorded] : pass.recorded) {
    for (const RecordedEvent& event : recorded.events) {
      if (last.event == nullptr || event.end > last.event->end) last = {rank, &event};
    }
  }
  return last;
}

}  // namespace

std::vector<PathSegment> critical_path(const RecordedPass& pass) {
  const Rendezvous rendezvous(pass);
  std::vector<PathSegment> path;
  const auto add = [&](const PathSegment& segment) {
    if (segment.end > segment.begin) path.push_back(segment);
  };
  for (Located at = last_event(pass); at.event != nullptr;) {
    const RecordedEvent& event = *at.event;
    const Located start = event.is_transfer() ? rendezvous.last_posted(at) : at;
    add({at.rank, event.ticket.stream, event.name, event.activity, start.event->begin, event.end});
    at = {start.rank, holder_of(*start.event, pass.recorded.at(start.rank))};
    add({at.rank, start.event->ticket.stream, "host", Activity::host,
         at.event != nullptr ? at.event->end : 0, start.event->begin});
  }
  std::reverse(path.begin(), path.end());
  return path;
}

}  // namespace ringcast
