// Best-first branch and bound over the legal splits.
//
// A split's time is a mean over packs. Each pack starts with the compute floor as its lower bound.
// That is raised first to the single-rank bound (bound.hpp), and then to the simulated time. The
// search always works on the split with the lowest mean. Once that split is fully predicted, no
// other can beat it, so the answer is the same as an exhaustive search's.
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
  Progress progress;  // Counts the splits that have been looked at.
};

// A split that was ruled out by its lower bound, and so not simulated in full.
struct Pruned {
  Choices choices;
  Seconds at_least{};
};

struct Search {
  std::vector<Prediction> plans;  // Fastest first.
  int ranked = 0;                 // How many of `plans` are known to beat every pruned split.
  std::vector<Rejection> rejected;
  std::vector<Pruned> pruned;
  int legal = 0;
};

// `problem` is resolve_problem(settings).
Search search_splits(const Settings& settings, const Scenario& problem,
                     const SearchOptions& options);

}  // namespace ringcast
