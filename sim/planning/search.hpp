// Best-first branch and bound over the legal splits.
//
// A split's time is a mean over packs, and each pack has a lower bound that can be raised twice:
// from the compute floor to the replay of single ranks, and from that to the simulated time. The
// split with the lowest mean is always the one worked on. When it is one that has been predicted in
// full, no other can beat it, so the answer is that of an exhaustive search.
#pragma once

#include "sim/planning/candidates.hpp"
#include "sim/result/prediction.hpp"

namespace ringcast {

struct SearchOptions {
  Bytes memory_limit;  // For attention, on one GPU.
  int top = 1;         // How many of the fastest must be found. With 0, any one that fits will do.
  bool exhaustive = false;
  bool runners_up = false;  // Spends a fixed number of events on more plans to compare with.
  Seconds time_limit = Seconds::max();  // Slower splits are of no interest.
  int threads = 0;
  bool repeats_forward = false;  // The time limit must cover a second forward pass.
  std::vector<Choices> excluded;
  Progress progress;  // Of the splits that have been looked at.
};

// A split that was not simulated to the end, since it cannot take less than this.
struct Pruned {
  Choices choices;
  Seconds at_least{};
};

struct Search {
  std::vector<Prediction> plans;  // Fastest first.
  int ranked = 0;                 // So many of them are faster than every pruned split.
  std::vector<Rejection> rejected;
  std::vector<Pruned> pruned;
  int legal = 0;
};

// `problem` is resolve_problem(settings).
Search search_splits(const Settings& settings, const Scenario& problem,
                     const SearchOptions& options);

}  // namespace ringcast
