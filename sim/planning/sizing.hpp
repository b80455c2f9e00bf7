// Questions that search over the job's size, each answered by planning at several sizes.
#pragma once

#include "sim/planning/plan.hpp"

namespace ringcast {

// What a plan may use for attention on one GPU, after the headroom and the rest of the step.
Bytes attention_memory_limit(const Scenario& problem, double headroom);

// To within 1%. Memory is taken to grow with the length.
Index longest_tokens(const Settings& settings, const PlanOptions& options);

// Among 1, 2, 4 and so on up to a node, and then whole nodes.
int fewest_gpus(const Settings& settings, const PlanOptions& options);

}  // namespace ringcast
