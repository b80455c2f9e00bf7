// Explains a prediction in words.
#pragma once

#include "sim/result/faults.hpp"
#include "sim/result/prediction.hpp"

namespace ringcast {

// Fills in a prediction's notes, and the verdict that names its bottleneck.
void explain(Prediction& prediction, const std::vector<FaultCost>& faults);

}  // namespace ringcast
