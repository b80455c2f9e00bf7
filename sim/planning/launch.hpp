#pragma once

#include <string>
#include <vector>

#include "sim/planning/step.hpp"

namespace ringcast {

// What makes a library run a split. It holds the text of the library's file and the split's
// figures, and nothing else that the user typed, so it is as safe to paste as that file is.
struct Launch {
  std::string framework;
  std::vector<std::string> settings;     // Flags, or lines of Python.
  std::vector<std::string> environment;  // NAME=value.
  std::vector<std::string> notes;
  std::string least_version;  // The oldest modelled that takes these settings, for every layer.
};

// `step` may be null; it brings the window layers' own split.
Launch launch_settings(const Scenario& scenario, const StepEstimate* step = nullptr);

Json to_json(const Launch& launch);

}  // namespace ringcast
