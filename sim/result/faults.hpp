#pragma once

#include <functional>

#include "sim/scenario/scenario.hpp"

namespace ringcast {

struct FaultCost {
  std::string name;   // "GPU 5", or "nic3".
  std::string state;  // "runs at 80% speed".
  Seconds cost;
};

// Returns one cost for all slow GPUs and one for all slow links, the larger first. `time_of`
// simulates the job on another cluster.
std::vector<FaultCost> fault_costs(const Machine& machine, Seconds time,
                                   const std::function<Seconds(const Cluster&)>& time_of);

}  // namespace ringcast
