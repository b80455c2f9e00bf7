#pragma once

#include "sim/schedule/schedule.hpp"

namespace ringcast::verifier {

// Checks what running each rank's operations in their order of issue would hide: that no two race
// across streams, that each stays inside live buffers and reads no tensor that nothing has written,
// and that only inputs and outputs are left allocated.
void check_hazards(const Schedule& schedule);

}  // namespace ringcast::verifier
