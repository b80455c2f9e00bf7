// A symmetry of a topology that lets one rank stand for its neighbours.
//
// Ranks fall into runs of a power of two, and a rank's lane is its place in its run. Flipping a bit
// of every rank's lane permutes the GPUs. If that maps each link onto an equal one, and the ranks'
// programs onto each other, then every lane does just what lane 0 does, at the same ticks.
#pragma once

#include <vector>

#include "sim/support/ranks.hpp"
#include "sim/topology/topology.hpp"

namespace ringcast {

class Lanes {
 public:
  // As many as the topology's devices and links allow, up to `most`, a power of two.
  Lanes(const Topology& topology, int most);

  [[nodiscard]] int count() const { return 1 << bits_; }
  [[nodiscard]] int run_of(int rank) const { return rank >> bits_; }
  // Who `rank`, of lane 0, is to the rank of lane 0 that stands for `peer`.
  [[nodiscard]] int seen_by(int peer, int rank) const { return rank | (peer & (count() - 1)); }
  // The members of lane 0, in a group that lies in that lane or fills its runs evenly.
  [[nodiscard]] Group first_lane(Group group) const {
    if (group.stride >= count() || group.size == 1) return group;
    return {group.first, count(), group.size * group.stride >> bits_};
  }

  // The first of the links that the flips map this one onto.
  [[nodiscard]] LinkId stand_in(LinkId link) const { return stand_ins_[link]; }
  // How many lanes' copies of each flow share one such link.
  [[nodiscard]] int sharers(LinkId link) const { return count() / stood_for_[stand_in(link)]; }

 private:
  int bits_ = 0;
  std::vector<LinkId> stand_ins_;
  std::vector<int> stood_for_;
};

}  // namespace ringcast
