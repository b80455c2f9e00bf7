#pragma once

#include <string>

#include "sim/planning/step.hpp"

namespace ringcast::cli {

// Empty without a step.
std::string step_text(const std::optional<StepEstimate>& step);

}  // namespace ringcast::cli
