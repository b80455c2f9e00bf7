// Formats a prediction for people.
#pragma once

#include <string>

#include "sim/result/prediction.hpp"

namespace ringcast::cli {

std::string prediction_text(const Prediction& prediction);

// The bottleneck and the time, which are printed last.
std::string answer_text(const Prediction& prediction);

}  // namespace ringcast::cli
