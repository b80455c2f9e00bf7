#pragma once

#include <vector>

#include "sim/schedule/operation.hpp"

namespace ringcast::verifier {

struct Access {
  Region region;
  bool reads;
  bool writes;
};

// The memory that an operation on a stream touches. A view counts whole, even if only some of its
// rows are used. Empty regions are left out.
std::vector<Access> accesses(const Operation& operation, const Section& section);

}  // namespace ringcast::verifier
