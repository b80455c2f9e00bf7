// Exports a schedule as Chakra execution traces, which ASTRA-sim runs.
#pragma once

#include <functional>
#include <string>

#include "sim/scenario/scenario.hpp"

namespace ringcast {

// Refuses a job whose traces would be too large.
void check_chakra_size(const Scenario& scenario, const Schedule& schedule);

// Whether export_chakra could write a file with this suffix, for a job of any size.
bool is_chakra_suffix(std::string_view suffix);

// Exports both passes. Calls `write(suffix, content)` with ".0.et" and so on for each rank, and
// with ".groups.json" for ASTRA-sim's --comm-group-configuration.
void export_chakra(const Scenario& scenario, const Schedule& schedule,
                   const std::function<void(const std::string&, std::string_view)>& write);

}  // namespace ringcast
