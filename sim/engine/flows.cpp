#include "sim/engine/flows.hpp"

#include <algorithm>
#include <functional>

namespace ringcast {
namespace {

constexpr std::int64_t kUnlimited = 100'000'000'000'000;
constexpr std::size_t kShortList = 4;

double per_tick(std::int64_t per_second) { return static_cast<double>(per_second) * 1e-9; }

// Rounded up, less an allowance so that rounding error does not split simultaneous events.
Tick time_to_send(double bytes, double rate) {
  const double ticks = std::min(bytes / rate, 1e18);
  return static_cast<Tick>(ticks + (1 - 1e-3));
}

}  // namespace

Flows::Flows(const Topology& topology, const std::array<double, 3>& efficiency, EventQueue& events)
    : router_(topology),
      events_(events),
      last_paths_(2 * static_cast<std::size_t>(topology.gpus())) {
  channels_.reserve(topology.links().size());
  for (const Link& link : topology.links()) {
    const double usable = link.bandwidth.value * efficiency.at(static_cast<std::size_t>(link.kind));
    channels_.push_back({.capacity = static_cast<std::int64_t>(usable)});
  }
}

void Flows::find_path(int sender, const Send& send, LastPath& path) {
  path.peer = send.part == RoutePart::whole ? send.peer : -1;
  path.exit = send.exit;
  const bool inbound = send.part == RoutePart::inbound;
  router_.find(inbound ? send.peer : sender, inbound ? sender : send.peer, send.exit, path.route,
               send.part);

  path.latency = to_ticks(path.route.latency);
  path.capacity = kUnlimited;
  for (const LinkId link : path.route.links)
    path.capacity = std::min(path.capacity, channels_[link].capacity);
}

void Flows::open(Tick now, const Send& send, Ends ends) {
  LastPath& path = last_paths_[2 * ends.sender + ends.stream % 2];
  if (path.peer != send.peer || path.exit != send.exit || send.part != RoutePart::whole)
    find_path(ends.sender, send, path);

  if (unused_.empty()) {
    unused_.push_back(static_cast<FlowId>(flows_.size()));
    flows_.emplace_back();
  }
  const FlowId id = unused_.back();
  unused_.pop_back();
  Flow& flow = flows_[id];
  flow.remaining = static_cast<double>(send.bytes.value);
  flow.ends = ends;
  flow.links.clear();
  flow.ceiling = send.most_per_second > 0
                     ? std::min(path.capacity, static_cast<std::int64_t>(send.most_per_second))
                     : path.capacity;
  for (const LinkId link : path.route.links) {
    flow.links.push_back(link);
    channels_[link].carried += send.bytes;
  }
  events_.push(now + send.delay + path.latency, {EventKind::flow_starts, id});
}

void Flows::start(Tick now, FlowId id) {
  Flow& flow = flows_[id];
  flow.state = State::flowing;
  flow.since = now;
  flow.rate = per_tick(flow.ceiling);
  bool shares = false;
  for (const LinkId link : flow.links) {
    Channel& channel = channels_[link];
    channel.flows.push_back(id);
    channel.demand += flow.ceiling;
    if (channel.can_fill()) {
      mark_changed(link);
      shares = true;
    }
  }
  if (!shares) set_alarm(id, now + time_to_send(flow.remaining, flow.rate));
}

bool Flows::finish(Tick now, FlowId id) {
  Flow& flow = flows_[id];
  if (flow.alarm != now) return false;
  flow.alarm = kNever;
  flow.state = State::idle;
  bool still_listed = false;
  for (const LinkId link : flow.links) {
    Channel& channel = channels_[link];
    if (channel.can_fill()) mark_changed(link);
    channel.demand -= flow.ceiling;
    if (channel.flows.size() <= kShortList) {
      FlowId* listed = channel.flows.data();
      while (*listed != id) ++listed;
      *listed = channel.flows.back();
      channel.flows.pop_back();
    } else {
      mark_changed(link);
      still_listed = true;
    }
  }

  (still_listed ? finished_ : unused_).push_back(id);
  return true;
}

void Flows::mark_changed(LinkId link) {
  if (!std::exchange(channels_[link].changed, true)) changed_.push_back(link);
}

void Flows::solve(Tick now) {
  gather(now);
  fill(now);
  for (const LinkId link : changed_) channels_[link].changed = false;
  changed_.clear();
  unused_.insert(unused_.end(), finished_.begin(), finished_.end());
  finished_.clear();
}

// Grows `changed_` to every link that the changes can reach, and brings their flows up to date.
void Flows::gather(Tick now) {
  ceilings_.clear();
  shares_.clear();
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile.
  for (std::size_t next = 0; next < changed_.size(); ++next) {
    Channel& channel = channels_[changed_[next]];
    if (channel.demand == 0) channel.flows.clear();
    std::size_t kept = 0;
    for (const FlowId id : channel.flows) {
      Flow& flow = flows_[id];
      if (flow.state == State::idle) continue;
      channel.flows[kept++] = id;
      if (std::exchange(flow.state, State::solving) == State::solving) continue;
      flow.remaining -= flow.rate * static_cast<double>(now - flow.since);
      flow.remaining = std::max(flow.remaining, 0.0);
      flow.since = now;
      bool ceiling_is_a_link = false;
      for (const LinkId link : flow.links) {
        if (!channels_[link].can_fill()) continue;
        mark_changed(link);
        ceiling_is_a_link = ceiling_is_a_link || channels_[link].capacity == flow.ceiling;
      }
      if (!ceiling_is_a_link) ceilings_.emplace_back(flow.ceiling, id);
    }
    channel.flows.resize(kept);
    channel.spare = per_tick(channel.capacity);
    channel.unsolved = static_cast<std::int32_t>(kept);
    if (channel.can_fill()) shares_.emplace_back(channel.fair_share(), changed_[next]);
  }
}

// Progressive filling. A link's fair share only grows, so a stale heap entry is simply put back.
void Flows::fill(Tick now) {
  const auto by_ceiling = [](const auto& a, const auto& b) { return a.first < b.first; };
  if (!std::is_sorted(ceilings_.begin(), ceilings_.end(), by_ceiling)) {
    std::sort(ceilings_.begin(), ceilings_.end());
  }
  std::make_heap(shares_.begin(), shares_.end(), std::greater{});
  auto lowest = ceilings_.begin();
  while (lowest != ceilings_.end() || !shares_.empty()) {
    if (lowest != ceilings_.end() &&
        (shares_.empty() || per_tick(lowest->first) <= shares_.front().first)) {
      const FlowId id = (lowest++)->second;
      Flow& flow = flows_[id];
      if (flow.state != State::solving) continue;
      fix_rate(flow, per_tick(flow.ceiling));
      set_alarm(id, now + time_to_send(flow.remaining, flow.rate));
      continue;
    }
    std::pop_heap(shares_.begin(), shares_.end(), std::greater{});
    auto& [share, link] = shares_.back();
    const Channel& channel = channels_[link];
    if (channel.unsolved > 0 && channel.fair_share() > share * (1 + 1e-12)) {
      share = channel.fair_share();
      std::push_heap(shares_.begin(), shares_.end(), std::greater{});
      continue;
    }
    shares_.pop_back();
    if (channel.unsolved > 0) saturate(now, channel);
  }
}

void Flows::fix_rate(Flow& flow, double rate) {
  flow.rate = rate;
  flow.state = State::flowing;
  for (const LinkId link : flow.links) {
    channels_[link].spare -= rate;
    --channels_[link].unsolved;
  }
}

// Only the first of a full link's flows to end need an event, since their end solves it again.
void Flows::saturate(Tick now, const Channel& channel) {
  const double share = channel.fair_share();
  Tick soonest = kNever;
  soonest_.clear();
  for (const FlowId id : channel.flows) {
    Flow& flow = flows_[id];
    if (flow.state != State::solving) continue;
    fix_rate(flow, share);
    const Tick end = now + time_to_send(flow.remaining, share);
    if (flow.alarm != end) flow.alarm = kNever;
    if (end < soonest) soonest_.clear();
    soonest = std::min(soonest, end);
    if (end == soonest) soonest_.push_back(id);
  }
  for (const FlowId id : soonest_) set_alarm(id, soonest);
}

void Flows::set_alarm(FlowId id, Tick time) {
  if (std::exchange(flows_[id].alarm, time) != time) events_.push(time, {EventKind::flow_ends, id});
}

std::vector<Bytes> Flows::carried() const {
  std::vector<Bytes> bytes;
  for (const Channel& channel : channels_) bytes.push_back(channel.carried);
  return bytes;
}

std::vector<Bandwidth> Flows::capacities() const {
  std::vector<Bandwidth> rates;
  for (const Channel& channel : channels_) rates.push_back({static_cast<double>(channel.capacity)});
  return rates;
}

}  // namespace ringcast
