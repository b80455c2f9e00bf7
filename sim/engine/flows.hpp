// Max-min fair sharing of links. Every flow's rate rises together until it meets its own ceiling or
// a full link; no flow can then gain except at the cost of one that has no more.
//
// A link whose flows' ceilings fit in it can never be full, so it ties no flows together. A flow on
// such links alone runs at its ceiling with no solving. Otherwise only the flows joined to a change
// through links that can be full are solved again, in sharing.cpp.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "sim/engine/event_queue.hpp"
#include "sim/topology/lanes.hpp"

namespace ringcast {

using FlowId = std::int32_t;

class Flows {
 public:
  // Who is told when a flow ends.
  struct Ends {
    std::int32_t sender;
    std::int32_t receiver;
    Stream stream;
    bool collective;
  };

  Flows(const Topology& topology, const Lanes& lanes, const std::array<double, 3>& efficiency,
        EventQueue& events);

  // Says that so many more flows will be opened, so that room for them is made in one step.
  void expect(std::size_t flows) { expected_ += flows; }

  // The flow takes no bandwidth until its latency has passed.
  void open(Tick now, const Send& send, Ends ends);
  // Instead, adds the send to a sum on each link of its route. Then opens those, and counts them.
  void add_to_sums(int sender, const Send& send);
  int open_sums(Tick now, Ends ends);

  void start(FlowId id);
  // Ends the flow if its event still holds.
  bool finish(Tick now, FlowId id);
  [[nodiscard]] Ends ends(FlowId id) const { return ends_[id]; }

  // A crowded exchange's flows lie all over memory, so loops ask for them this far ahead. GCC drops
  // a call that only prefetches, unless it is inlined first.
  static constexpr std::size_t kAhead = 12;
  [[gnu::always_inline]] void prefetch_finish(FlowId id) const {
    prefetch(id);
    __builtin_prefetch(&ends_[id]);
    __builtin_prefetch(&solved_in_[id]);
  }

  // Call after all the starts and finishes of a tick.
  void rebalance(Tick now) {
    if (!untidy_.empty()) unlist_finished();
    if (!changed_.empty()) solve(now);
  }

  [[nodiscard]] std::vector<Bytes> carried() const;
  [[nodiscard]] const std::vector<Bandwidth>& capacities() const { return capacities_; }

 private:
  static constexpr FlowId kNoFlow = -1;
  static constexpr std::int64_t kUnlimited = 100'000'000'000'000;
  static constexpr std::uint32_t kFinished = std::numeric_limits<std::uint32_t>::max();

  static double per_tick(std::int64_t per_second) { return static_cast<double>(per_second) * 1e-9; }

  // Two fit in a cache line, since a crowded exchange reads a million at every solve.
  struct alignas(32) Flow {
    double remaining = 0;  // Bytes, as of `since`.
    double rate = 0;       // Bytes a tick.
    Tick since = 0;
    std::int64_t ceiling : 48 = 0;  // Whole bytes a second, so that sums of them are exact.
    std::uint16_t hops : 15 = 0;
    bool armed : 1 = false;  // An event is queued for its end at this rate.

    [[nodiscard]] double left_at(Tick now) const {
      return std::max(0.0, remaining - rate * static_cast<double>(now - since));
    }
    // Rounded up, less an allowance so that rounding error does not split simultaneous events.
    [[nodiscard]] Tick end() const {
      return since + static_cast<Tick>(std::min(remaining / rate, 1e18) + (1 - 1e-3));
    }
  };

  // A ring sends to the same peer at every step, so a sender keeps its last route.
  struct LastPath {
    std::int32_t peer = -1;
    std::int32_t exit = 0;
    Tick latency = 0;
    std::int64_t capacity = 0;
    Route route;
  };

  struct Sum {
    Bytes bytes;
    Tick delay = 0;
    double seconds = 0;  // That its slowest send needs at its own limit.
  };

  // All that a flow with its links to itself touches of one.
  struct Usage {
    Bytes carried;
    std::int32_t opened = 0;  // Flows that have not finished.
    // The only one, if that has all its links to itself. It needs no start event, and is not
    // listed.
    FlowId alone = kNoFlow;
  };

  struct Channel {
    std::int64_t capacity = 0;
    std::int64_t demand = 0;                   // The sum of the listed flows' ceilings.
    std::int64_t lowest_ceiling = kUnlimited;  // No listed flow's is lower.
    std::int32_t flowing = 0;                  // Those listed that have not finished.
    bool changed = false;
    bool is_bottleneck = false;  // Of some flow, at the last solve.
    bool untidy = false;         // Finished flows are still listed.
    std::vector<FlowId> flows;

    [[nodiscard]] bool can_fill() const { return demand > capacity; }
  };

  // What a solve has not yet given out of a link.
  struct Spare {
    double rate = 0;
    std::int64_t unsolved = 0;

    [[nodiscard]] double fair_share() const { return rate / static_cast<double>(unsolved); }
  };

  [[nodiscard]] std::span<LinkId> links_of(FlowId id) {
    return {links_.data() + static_cast<std::size_t>(id) * most_hops_, flows_[id].hops};
  }
  [[gnu::always_inline]] void prefetch(FlowId id) const {
    __builtin_prefetch(&flows_[id]);
    __builtin_prefetch(links_.data() + id * most_hops_);
  }
  [[gnu::noinline]] void find_path(int sender, const Send& send, LastPath& path);
  [[gnu::noinline]] void widen_routes(std::size_t hops);
  void open_on(Tick now, std::span<const LinkId> route, Tick delay, Bytes bytes,
               std::int64_t ceiling, Ends ends);
  FlowId new_flow();
  [[gnu::noinline]] void make_room();
  [[gnu::noinline]] void end_solitude(Tick now, FlowId id);
  bool enlist(FlowId id);
  [[gnu::noinline]] void unlist_finished();
  void mark_changed(LinkId link);
  void arm(FlowId id);

  [[gnu::noinline]] void solve(Tick now);
  void gather();
  void reach_from(const Channel& channel);
  void reach_all();
  void fill(Tick now);
  bool cap(Tick now, const Channel& channel, double share);
  void saturate(Tick now, const Channel& channel, double share);
  void fix_rate(Tick now, FlowId id, double rate);

  const Lanes& lanes_;
  Router router_;
  EventQueue& events_;
  std::vector<Bandwidth> capacities_;
  std::vector<Channel> channels_;
  std::vector<Usage> usages_;
  std::vector<Spare> spares_;
  std::vector<LastPath> last_paths_;  // Two for each sender, for even and odd streams.

  std::vector<Sum> sums_;  // By link.
  std::vector<LinkId> summed_;

  // These four are by flow.
  std::vector<Flow> flows_;
  std::vector<Ends> ends_;
  std::vector<std::uint32_t> solved_in_;  // The last solve that gave it a rate, or kFinished.
  std::vector<LinkId> links_;             // `most_hops_` places for each.
  std::size_t most_hops_ = 0;
  std::size_t expected_ = 0;
  std::vector<FlowId> unused_;
  std::vector<FlowId> finished_;  // Still listed on an untidy link, so not yet reusable.
  std::vector<LinkId> untidy_;

  std::uint32_t solves_ = 0;
  int fillable_ = 0;   // Links that can fill.
  int unreached_ = 0;  // Those of them that the solve has not yet taken in.
  std::vector<LinkId> changed_;
  std::vector<FlowId> unsolved_;
  std::vector<std::pair<double, LinkId>> shares_;
  std::vector<std::pair<double, FlowId>> soonest_;
};

}  // namespace ringcast
