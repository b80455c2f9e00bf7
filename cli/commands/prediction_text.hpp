#pragma once

#include <string>

#include "sim/result/prediction.hpp"

namespace ringcast::cli {

// "usp (ulysses 8 x ring 12), zigzag, head_first".
std::string describe_split(const Split& split);

std::string prediction_text(const Prediction& prediction);

}  // namespace ringcast::cli
