#pragma once

#include <functional>
#include <string>

#include "sim/scenario/scenario.hpp"

namespace ringcast {

// Chakra execution traces of both passes, for ASTRA-sim. Calls `write(suffix, content)` with
// ".0.et" and so on for each rank, and with ".groups.json" for --comm-group-configuration.
void export_chakra(const Scenario& scenario, const Schedule& schedule,
                   const std::function<void(const std::string&, std::string_view)>& write);

}  // namespace ringcast
