#pragma once

#include "sim/schedule/verifier/coverage.hpp"
#include "sim/schedule/verifier/memory.hpp"

namespace ringcast::verifier {

// What one Bind of an output holds at the end of its phase. Its rows hold their own tokens.
struct BoundOutput {
  Place place;
  Range heads;
  Stretches stretches;
};

// Adds up all ranks' parts of one output, and requires the sum to be whole for every token and
// head. `whole` has the heads and dim of the unsharded tensor.
void check_output(Role role, std::span<const BoundOutput> parts, const View& whole, Index tokens,
                  const Declarations& declarations, Values& values, Coverage& coverage);

}  // namespace ringcast::verifier
