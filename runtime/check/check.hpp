#pragma once

#include "runtime/launch/world.hpp"
#include "sim/schedule/schedule.hpp"

namespace ringcast::runtime {

inline constexpr double kTolerance = 1e-2;
// One wrong row among thousands hardly moves the whole tensor's error.
inline constexpr double kRowTolerance = 5e-2;

// Each is infinite if there is a NaN.
struct OutputError {
  Role role;
  double whole;  // |result - reference| / |reference|.
  double row;    // The same for the worst head of one token, over at least a typical one's norm.
  Index token;   // That token.

  // The rotary gradient is a few numbers for each token, each a sum of every head's rounded part.
  [[nodiscard]] bool passes() const {
    return whole < kTolerance * (role == Role::drope ? 2 : 1) && row < kRowTolerance;
  }
};

// Runs the schedule on the rig's ranks, from memory full of NaNs, and compares its outputs with the
// reference. Every rank gets the answer.
std::vector<OutputError> check(const Rig& rig, const Schedule& schedule, const Shape& shape);

}  // namespace ringcast::runtime
