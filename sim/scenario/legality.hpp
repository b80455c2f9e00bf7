#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/strategy/job.hpp"
#include "sim/support/settings.hpp"
#include "sim/topology/cluster.hpp"

namespace ringcast {

// Settles the job's implementation, split and kernel for its mask and shape, or says which key
// breaks which rule.
void resolve_split(const Settings& settings, const Cluster& cluster, int gpus, Job& job);

}  // namespace ringcast
