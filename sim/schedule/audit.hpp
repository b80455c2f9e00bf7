#pragma once

#include <vector>

#include "sim/schedule/schedule.hpp"

namespace ringcast {

struct Access {
  Region region;
  bool reads;
  bool writes;
};

// The memory that an operation on a stream touches. Empty regions are left out.
std::vector<Access> accesses(const Operation& operation, const Section& section);

// Checks what running the operations in their order of issue would hide: that no two race across
// streams, that each stays inside live buffers and reads only what was written, and that nothing
// but inputs and outputs is left allocated. Throws an InputError that names the rank and operation.
void audit(const Schedule& schedule);

}  // namespace ringcast
