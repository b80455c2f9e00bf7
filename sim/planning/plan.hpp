// Answers `ringcast plan`: the fastest split, the longest sequence, or the fewest GPUs.
#pragma once

#include "sim/planning/search.hpp"
#include "sim/planning/step.hpp"

namespace ringcast {

struct PlanOptions {
  double headroom = 0.1;  // The share of a GPU's memory that a plan must leave free.
  int top = 1;
  bool exhaustive = false;
  bool runners_up = true;
  bool longest = false;
  std::optional<Seconds> target;
  int max_gpus = 1024;  // The most GPUs that `target` may use.
  int threads = 0;
  Progress progress;  // Counts the job sizes that `target` tries, or else the splits.

  // Removes the planning options from `settings`, which leaves the scenario's keys.
  static PlanOptions take_from(Settings& settings);
};

struct Plan {
  Search search;
  std::optional<StepEstimate> step;  // The training step of the best plan.
  Bytes memory_limit;                // For attention, on one GPU.
  std::string answer;                // The answer to `longest` or `target`, in a sentence.
  std::vector<std::string> notes;

  // Whether `other` is within the prediction's error of the best plan. Errors that both share
  // cancel.
  [[nodiscard]] bool is_tied(const Prediction& other) const;
  // The training step's time if there is one, or else the layer's.
  [[nodiscard]] Seconds time() const { return step ? step->time : search.plans.front().total.time; }
};

// If a key that the planner chooses has the value `any`, the planner is free to choose it, even
// though a scenario file sets it.
Plan make_plan(const Settings& settings, const PlanOptions& options = {});

Json to_json(const Plan& plan);

}  // namespace ringcast
