#pragma once

#include <string>

#include "sim/result/prediction.hpp"

namespace ringcast::cli {

std::string prediction_text(const Prediction& prediction);

}  // namespace ringcast::cli
