#pragma once

#include <functional>
#include <string>

#include "sim/scenario/scenario.hpp"

namespace ringcast {

// Refuses a job whose traces would be too large.
void check_chakra_size(const Scenario& scenario, const Schedule& schedule);

// Whether export_chakra writes this suffix, for a job of some size.
bool is_chakra_suffix(std::string_view suffix);

// Chakra execution traces of both passes, for ASTRA-sim. Calls `write(suffix, content)` with
// ".0.et" and so on for each rank, and with ".groups.json" for --comm-group-configuration.
void export_chakra(const Scenario& scenario, const Schedule& schedule,
                   const std::function<void(const std::string&, std::string_view)>& write);

}  // namespace ringcast
