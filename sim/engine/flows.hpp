// Max-min fair sharing of links. Every flow's rate rises together until it meets its own ceiling or
// a full link; no flow can then gain except at the cost of one that has no more.
//
// A link whose flows' ceilings fit in it can never be full, so it ties no flows together. A flow on
// such links alone runs at its ceiling with no solving. Otherwise only the flows joined to a change
// through links that can be full are solved again.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "sim/engine/event_queue.hpp"
#include "sim/topology/topology.hpp"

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

  Flows(const Topology& topology, const std::array<double, 3>& efficiency, EventQueue& events);

  // The flow takes no bandwidth until its latency has passed and `start` is called for its event.
  void open(Tick now, const Send& send, Ends ends);
  void start(Tick now, FlowId id);
  // Ends the flow if its event still holds.
  bool finish(Tick now, FlowId id);
  [[nodiscard]] Ends ends(FlowId id) const { return flows_[id].ends; }

  // Call after all the starts and finishes of a tick.
  void rebalance(Tick now) {
    if (!changed_.empty()) solve(now);
  }

  [[nodiscard]] std::vector<Bytes> carried() const;
  [[nodiscard]] std::vector<Bandwidth> capacities() const;

 private:
  static constexpr Tick kNever = std::numeric_limits<Tick>::max();
  enum class State : std::uint8_t { idle, flowing, solving };

  struct Flow {
    double remaining = 0;  // Bytes, as of `since`.
    double rate = 0;       // Bytes a tick.
    Tick since = 0;
    Tick alarm = kNever;
    std::int64_t ceiling = 0;  // Whole bytes a second, so that sums of them are exact.
    Ends ends{};
    State state = State::idle;
    decltype(Route::links) links;
  };

  // A ring sends to the same peer at every step, so a sender keeps its last route.
  struct LastPath {
    std::int32_t peer = -1;
    std::int32_t exit = 0;
    Tick latency = 0;
    std::int64_t capacity = 0;
    Route route;
  };

  struct Channel {
    std::int64_t capacity = 0;
    std::int64_t demand = 0;  // The sum of its flows' ceilings.
    Bytes carried;
    std::vector<FlowId> flows;
    double spare = 0;
    std::int32_t unsolved = 0;
    bool changed = false;

    [[nodiscard]] bool can_fill() const { return demand > capacity; }
    [[nodiscard]] double fair_share() const { return spare / unsolved; }
  };

  [[gnu::noinline]] void find_path(int sender, const Send& send, LastPath& path);
  void mark_changed(LinkId link);
  [[gnu::noinline]] void solve(Tick now);
  void gather(Tick now);
  void fill(Tick now);
  void fix_rate(Flow& flow, double rate);
  void saturate(Tick now, const Channel& channel);
  void set_alarm(FlowId id, Tick time);

  Router router_;

  EventQueue& events_;
  std::vector<Channel> channels_;

  std::vector<LastPath> last_paths_;  // Two for each sender, for even and odd streams.
  std::vector<Flow> flows_;
  std::vector<FlowId> unused_;
  std::vector<FlowId> finished_;  // Still listed on a changed link, so not yet reusable.
  std::vector<LinkId> changed_;
  std::vector<std::pair<std::int64_t, FlowId>> ceilings_;
  std::vector<std::pair<double, LinkId>> shares_;
  std::vector<FlowId> soonest_;
};

}  // namespace ringcast
