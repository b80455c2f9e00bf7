#pragma once

#include <string_view>

namespace ringcast {

// The values that a parameter can have on working hardware. No fit leaves them.
struct Bounds {
  double least;
  double most;
  // If set, timings that need less than `least` show this fault rather than a cost.
  std::string_view fault_below = {};
};

Bounds bounds_of(std::string_view parameter);

}  // namespace ringcast
