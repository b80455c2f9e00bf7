// Times that a job cannot beat, found without simulating the cluster.
//
// One rank's program is replayed as if every peer were always ready and no other rank used a link.
// The pass then takes at least its longest chain of tasks (pass_bound.hpp), and at least the bytes
// that it puts on any one link over that link's rate (link_bound.hpp). Peers and shared links only
// add to this, and a job takes as long as its slowest rank.
#pragma once

#include "sim/scenario/scenario.hpp"
#include "sim/topology/topology.hpp"

namespace ringcast {

struct Bound {
  Seconds time{};  // Of both passes, or of the forward pass if that is past its limit.
  bool is_past_limit = false;
  Bytes peak_memory;
  std::int64_t rank_events = 0;  // Tasks and messages of one rank: what simulating it costs.
  int ranks_replayed = 0;
};

// Stops as soon as the forward pass alone is known to take longer than `forward_limit`.
Bound lower_bound(const Machine& machine, const Topology& topology, const Job& job,
                  const Pack& pack, WorkTables* shared = nullptr,
                  Seconds forward_limit = Seconds::max());

// Weaker, and the same for every split: `pairs` shared out evenly, at the kernel's best rate.
Seconds compute_floor(const Machine& machine, const Job& job, double pairs,
                      Pass which = Pass::total);

}  // namespace ringcast
