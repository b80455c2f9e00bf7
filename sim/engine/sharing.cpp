// Progressive filling. The link with the lowest fair share is the next to fill, unless some of its
// flows want less than that share; those stop at their ceilings, and the link is looked at again.
#include <algorithm>
#include <functional>

#include "sim/engine/flows.hpp"

namespace ringcast {

[[gnu::flatten]] void Flows::solve(Tick now) {
  invariant(++solves_ != kFinished, "the solves of a pass can be counted in 32 bits");
  gather();
  fill(now);
  for (const LinkId link : changed_) {
    Channel& channel = channels_[link];
    if (spares_[link].unsolved > 0) cap(now, channel, per_tick(kUnlimited));
    channel.changed = false;
  }
  changed_.clear();
}

// Grows `changed_` to every link that the changes can reach.
void Flows::gather() {
  unreached_ = fillable_;
  for (const LinkId link : changed_) unreached_ -= channels_[link].can_fill() ? 1 : 0;
  shares_.clear();
  std::size_t followed = 0;
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile.
  for (std::size_t next = 0; next < changed_.size(); ++next) {
    const LinkId link = changed_[next];
    Channel& channel = channels_[link];
    channel.is_bottleneck = false;
    if (unreached_ > 0) {
      reach_from(channel);
      followed += channel.flows.size();
      // Taking in the few links that are left costs less than proving that no flow leads to them.
      if (followed > channels_.size() && 2 * unreached_ <= fillable_) reach_all();
    }
    spares_[link] = {per_tick(channel.capacity), channel.flowing};
    if (channel.can_fill()) shares_.emplace_back(spares_[link].fair_share(), link);
  }
}

void Flows::reach_from(const Channel& channel) {
  for (const FlowId id : channel.flows) {
    for (const LinkId link : links_of(id)) {
      if (channels_[link].changed || !channels_[link].can_fill()) continue;
      mark_changed(link);
      --unreached_;
    }
  }
}

void Flows::reach_all() {
  for (LinkId link = 0; link < std::ssize(channels_); ++link) {
    if (channels_[link].can_fill()) mark_changed(link);
  }
  unreached_ = 0;
}

// A link's fair share only grows, so a stale heap entry is simply put back.
void Flows::fill(Tick now) {
  std::make_heap(shares_.begin(), shares_.end(), std::greater{});
  while (!shares_.empty()) {
    std::pop_heap(shares_.begin(), shares_.end(), std::greater{});
    const auto [listed, link] = shares_.back();
    shares_.pop_back();
    const Spare& spare = spares_[link];
    if (spare.unsolved == 0) continue;
    Channel& channel = channels_[link];
    const double share = spare.fair_share();
    const bool is_stale = share > listed * (1 + 1e-12);
    if (!is_stale && (share < per_tick(channel.lowest_ceiling) || !cap(now, channel, share))) {
      channel.is_bottleneck = true;
      saturate(now, channel, share);
    } else if (spare.unsolved > 0) {
      shares_.emplace_back(spare.fair_share(), link);
      std::push_heap(shares_.begin(), shares_.end(), std::greater{});
    }
  }
}

// Gives their ceilings to the flows that want no more than `share`, and says if there were any.
bool Flows::cap(Tick now, const Channel& channel, double share) {
  bool any = false;
  for (const FlowId id : channel.flows) {
    if (solved_in_[id] == solves_ || per_tick(flows_[id].ceiling) > share) continue;
    fix_rate(now, id, per_tick(flows_[id].ceiling));
    arm(id);
    any = true;
  }
  return any;
}

// Only the first of a full link's flows to end need an event, since their end solves it again.
void Flows::saturate(Tick now, const Channel& channel, double share) {
  double least = std::numeric_limits<double>::max();
  soonest_.clear();
  // Listing them first lets the reads from memory overlap.
  unsolved_.resize(channel.flows.size());
  std::size_t count = 0;
  for (const FlowId id : channel.flows) {
    unsolved_[count] = id;
    count += solved_in_[id] == solves_ ? 0 : 1;
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (i + kAhead < count) prefetch(unsolved_[i + kAhead]);
    const FlowId id = unsolved_[i];
    const double left = flows_[id].left_at(now);
    fix_rate(now, id, share);
    if (left >= least + share) continue;
    least = std::min(least, left);
    soonest_.emplace_back(left, id);
  }
  for (const auto& [left, id] : soonest_) {
    if (left <= least + share) arm(id);
  }
}

void Flows::fix_rate(Tick now, FlowId id, double rate) {
  solved_in_[id] = solves_;
  for (const LinkId link : links_of(id)) {
    spares_[link].rate -= rate;
    --spares_[link].unsolved;
  }
  Flow& flow = flows_[id];
  if (flow.rate == rate) return;
  flow.remaining = flow.left_at(now);
  flow.rate = rate;
  flow.since = now;
  flow.armed = false;
}

}  // namespace ringcast
