// Formats a training step's estimate for people.
#pragma once

#include <string>

#include "sim/planning/step.hpp"

namespace ringcast::cli {

// Returns an empty string if there is no step.
std::string step_text(const std::optional<StepEstimate>& step);

}  // namespace ringcast::cli
