#include "sim/schedule/verifier/lockstep.hpp"

#include <deque>
#include <map>
#include <set>

#include "sim/schedule/verifier/dataflow.hpp"

namespace ringcast::verifier {
namespace {

constexpr std::size_t kLongestChainShown = 4;

// A transfer that a rank has reached.
struct Posted {
  Stream stream = 0;
  Communicator communicator;
  bool needs_all_members = false;
  const Collective* collective = nullptr;
  // Those not yet matched, by peer. One peer's stay in their order.
  std::multimap<int, Region> sends;
  std::multimap<int, Region> receives;

  [[nodiscard]] bool meets(const Posted& other) const {
    return stream == other.stream && communicator.ranks == other.communicator.ranks &&
           communicator.sends == other.communicator.sends &&
           needs_all_members == other.needs_all_members;
  }
  [[nodiscard]] bool is_matched() const { return sends.empty() && receives.empty(); }
  [[nodiscard]] std::string call_text() const {
    if (collective == nullptr) return "an all_to_all exchange";
    return fmt::format("{} of {} bytes of {}", name_of(collective->kind),
                       collective->input.size.value, name_of(collective->type));
  }
};

struct RankCursor {
  Program program;
  Place place;
  Section section;
  std::size_t next = 0;  // In the section.
  std::optional<Posted> posted;
};

class Lockstep {
 public:
  Lockstep(const Schedule& schedule, Dataflow* dataflow)
      : declarations_(schedule.declarations()), dataflow_(dataflow) {
    for (int rank = 0; rank < schedule.ranks(); ++rank) {
      ranks_.push_back({Program(schedule, rank), {rank}});
    }
  }

  void run_phase(int phase) {
    for (RankCursor& rank : ranks_) {
      rank.place = {rank.place.rank, phase, 0};
      ready_.push_back(&rank);
    }
    for (; !ready_.empty(); ready_.pop_front()) advance(*ready_.front());
    for (const RankCursor& rank : ranks_) {
      if (rank.posted) refuse_deadlock(rank);
    }
    if (dataflow_ != nullptr) dataflow_->end_phase(phase);
  }

 private:
  // To its next transfer, or to the end of the phase.
  void advance(RankCursor& rank) {
    for (;; ++rank.next, ++rank.place.index) {
      if (rank.next == rank.section.operations.size()) {
        rank.next = 0;
        if (!rank.program.next(rank.section)) return;
      }
      const Operation& operation = rank.section.operations[rank.next];
      if (operation.is_transfer()) return post(rank, operation);
      if (dataflow_ != nullptr) dataflow_->run(rank.place, operation);
    }
  }

  void resume(RankCursor& rank) {
    rank.posted.reset();
    ++rank.next;
    ++rank.place.index;
    ready_.push_back(&rank);
  }

  void post(RankCursor& rank, const Operation& operation) {
    if (const auto* collective = std::get_if<Collective>(&operation.action)) {
      rank.posted = {operation.stream, collective->communicator, true, collective};
      return join(rank);
    }
    const auto& exchange = std::get<Exchange>(operation.action);
    Posted& posted =
        rank.posted.emplace(Posted{operation.stream, exchange.communicator, exchange.all_to_all});
    for (const auto& [peer, region] : rank.section.messages_in(exchange.sends)) {
      posted.sends.emplace(peer, region);
    }
    for (const auto& [peer, region] : rank.section.messages_in(exchange.receives)) {
      posted.receives.emplace(peer, region);
    }
    if (exchange.all_to_all) return join(rank);
    for (const int peer : peers_of(posted)) {
      RankCursor& other = ranks_.at(peer);
      if (&other == &rank || !other.posted || !other.posted->meets(posted)) continue;
      deliver(rank, other);
      deliver(other, rank);
      if (other.posted->is_matched()) resume(other);
    }
    if (posted.is_matched()) resume(rank);
  }

  static std::set<int> peers_of(const Posted& posted) {
    std::set<int> peers;
    for (const auto& [peer, region] : posted.sends) peers.insert(peer);
    for (const auto& [peer, region] : posted.receives) peers.insert(peer);
    return peers;
  }

  void deliver(RankCursor& sender, RankCursor& receiver) {
    auto [send, sends_end] = sender.posted->sends.equal_range(receiver.place.rank);
    auto [receive, receives_end] = receiver.posted->receives.equal_range(sender.place.rank);
    while (send != sends_end && receive != receives_end) {
      if (send->second.size != receive->second.size) {
        throw InputError("{}: sends {} bytes, but {} expects {}", text_of(sender),
                         send->second.size.value, text_of(receiver), receive->second.size.value);
      }
      if (dataflow_ != nullptr) {
        dataflow_->deliver(sender.place, send->second, receiver.place, receive->second);
      }
      send = sender.posted->sends.erase(send);
      receive = receiver.posted->receives.erase(receive);
    }
  }

  // The last member to arrive carries the call out.
  void join(const RankCursor& rank) {
    const Posted& posted = *rank.posted;
    const Group group = posted.communicator.ranks;
    int& arrived = arrived_[{posted.stream, group, posted.communicator.sends}];
    if (++arrived < group.size) return;
    arrived = 0;
    std::vector<Dataflow::Member> members;
    const RankCursor& first = ranks_.at(group.first);
    const std::string call = first.posted->call_text();
    for (int index = 0; index < group.size; ++index) {
      const RankCursor& member = ranks_.at(group.rank(index));
      if (member.posted->call_text() != call) {
        throw InputError("{}: calls {}, but {} calls {} on the same communicator", text_of(member),
                         member.posted->call_text(), text_of(first), call);
      }
      members.push_back({member.place, member.posted->collective});
    }
    if (posted.collective == nullptr) {
      deliver_all(group);
    } else if (dataflow_ != nullptr) {
      dataflow_->collect(members);
    }
    for (int index = 0; index < group.size; ++index) resume(ranks_.at(group.rank(index)));
  }

  void deliver_all(Group group) {
    for (int index = 0; index < group.size; ++index) {
      RankCursor& member = ranks_.at(group.rank(index));
      for (const int peer : peers_of(*member.posted)) {
        deliver(member, ranks_.at(peer));
        deliver(ranks_.at(peer), member);
      }
      if (member.posted->is_matched()) continue;
      const auto [peer, wish] = awaited_by(member);
      throw InputError("{}: {}, but {} has no such message", text_of(member), wish,
                       text_of(ranks_.at(peer)));
    }
  }

  // A rank that this one is waiting for, and what for.
  [[nodiscard]] std::pair<int, std::string> awaited_by(const RankCursor& rank) const {
    const Posted& posted = *rank.posted;
    const Group group = posted.communicator.ranks;
    const std::string channel = fmt::format("(stream {}, communicator [{}, {}, {}])", posted.stream,
                                            group.first, group.stride, group.size);
    for (int index = 0; index < group.size && posted.needs_all_members; ++index) {
      const int member = group.rank(index);
      if (ranks_.at(member).posted && ranks_.at(member).posted->meets(posted)) continue;
      return {member,
              fmt::format("waits for rank {} to join {} {}", member, posted.call_text(), channel)};
    }
    const bool sends = posted.receives.empty();
    const int peer = (sends ? posted.sends : posted.receives).begin()->first;
    return {peer, fmt::format("waits to {} rank {} {}", sends ? "send to" : "receive from", peer,
                              channel)};
  }

  [[noreturn]] void refuse_deadlock(const RankCursor& first) const {
    std::string chain;
    std::set<int> shown;
    const RankCursor* rank = &first;
    while (rank->posted && shown.size() < kLongestChainShown &&
           shown.insert(rank->place.rank).second) {
      const auto [peer, wish] = awaited_by(*rank);
      chain += rank == &first ? "it " + wish : fmt::format("; {} {}", text_of(*rank), wish);
      rank = &ranks_.at(peer);
    }
    if (!rank->posted) chain += fmt::format("; rank {} has no transfer left", rank->place.rank);
    throw InputError("{}: can deadlock: {}", text_of(first), chain);
  }

  [[nodiscard]] std::string text_of(const RankCursor& rank) const {
    return describe(rank.place, declarations_);
  }

  const Declarations& declarations_;
  Dataflow* dataflow_;
  std::deque<RankCursor> ranks_;
  std::deque<RankCursor*> ready_;
  std::map<std::tuple<Stream, Group, SendMode>, int> arrived_;
};

}  // namespace

void run_in_lockstep(const Schedule& schedule, Dataflow* dataflow) {
  Lockstep lockstep(schedule, dataflow);
  for (int phase = 0; phase < std::ssize(schedule.declarations().phases); ++phase) {
    lockstep.run_phase(phase);
  }
}

}  // namespace ringcast::verifier
