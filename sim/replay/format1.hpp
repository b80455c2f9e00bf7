// Format 1 left some costs to the library that its scenario named. This writes them into the
// operations, as format 2 has them.
#pragma once

#include <vector>

#include "sim/scenario/scenario.hpp"

namespace ringcast {

// With the library whose costs the operations take.
Scenario resolve_format1(Settings settings);

Declarations format1_declarations(const Job& job);

// One rank's phase, as it was read.
void upgrade_format1(const Job& job, std::vector<Section>& sections);

}  // namespace ringcast
