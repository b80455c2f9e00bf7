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
  int max_gpus = 1024;  // That `target` may use.
  int threads = 0;
  Progress progress;  // Of the sizes that `target` tries, or else of the splits.

  // Takes its own keys out of the settings, and leaves the scenario's.
  static PlanOptions take_from(Settings& settings);
};

struct Plan {
  Search search;
  std::optional<StepEstimate> step;  // Of the first choice.
  Bytes memory_limit;                // For attention, on one GPU.
  std::string answer;                // To `longest` or `target`, in a sentence.
  std::vector<std::string> notes;

  // Whether it could well be as fast as the first choice. Errors that the two share cancel.
  [[nodiscard]] bool is_tied(const Prediction& other) const;
  // The step's time, or without one the layer's.
  [[nodiscard]] Seconds time() const { return step ? step->time : search.plans.front().total.time; }
};

// The value `any` frees a planned key that a scenario file sets.
Plan make_plan(const Settings& settings, const PlanOptions& options = {});

Json to_json(const Plan& plan);

}  // namespace ringcast
