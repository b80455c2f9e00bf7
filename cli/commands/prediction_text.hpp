#pragma once

#include <string>

#include "sim/result/prediction.hpp"

namespace ringcast::cli {

std::string prediction_text(const Prediction& prediction);

// The verdict and the time, which go last.
std::string answer_text(const Prediction& prediction);

}  // namespace ringcast::cli
