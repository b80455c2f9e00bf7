// Format 1 left some costs to the library that its scenario named. This writes them into the
// operations, as format 2 has them.
#pragma once

#include <vector>

#include "sim/scenario/scenario.hpp"

namespace ringcast {

// Refuses a file whose operations are not those of its payload.
void check_format1_payload(const Settings& settings);

Declarations format1_declarations(const Job& job);

// One rank's phase, as it was read.
void upgrade_format1(const Job& job, std::vector<Section>& sections);

}  // namespace ringcast
