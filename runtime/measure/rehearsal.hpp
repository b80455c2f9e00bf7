#pragma once

#include <array>

#include "sim/scenario/scenario.hpp"

namespace ringcast::runtime {

// Over packs: the mean time, and the most memory.
struct RehearsedPass {
  Seconds time{};
  Bytes peak_memory;
};
using Rehearsal = std::array<RehearsedPass, 2>;

// What the simulator expects of one rank alone, with each arrival priced as a local copy.
Rehearsal predict_rehearsal(const Scenario& scenario, int rank);

// The rank that computes the most pairs.
int busiest_rank(const Scenario& scenario);

}  // namespace ringcast::runtime
