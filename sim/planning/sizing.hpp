// Questions that search over the job's size, each answered by planning at several sizes.
#pragma once

#include "sim/planning/plan.hpp"

namespace ringcast {

// What a plan may use for attention on one GPU, after the headroom and the rest of the step.
Bytes attention_memory_limit(const Scenario& problem, double headroom);

// The longest sequence that fits, to within 1%. It assumes that memory grows with the length.
Index longest_tokens(const Settings& settings, const PlanOptions& options);

// The fewest GPUs that meet the target. It tries 1, 2, 4 and so on up to a node, then whole nodes.
int fewest_gpus(const Settings& settings, const PlanOptions& options);

}  // namespace ringcast
