#pragma once

#include "sim/result/prediction.hpp"

namespace ringcast {

// Fills in what a prediction rests on, its notes, and the sentence that names its bottleneck.
void explain(Prediction& prediction);

std::vector<Evidence> transfer_evidence(const Machine& machine);

}  // namespace ringcast
