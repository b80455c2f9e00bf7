// What holds for every rank of a schedule, and for all of its operations.
#pragma once

#include <string>
#include <vector>

#include "sim/support/units.hpp"

namespace ringcast {

// Work on one stream runs in order, and streams run side by side.
struct StreamSpec {
  std::string name;
  // Its transfers can start beside a running kernel. Otherwise they wait for the kernel to end.
  bool high_priority = false;
};

// A part of every program that is timed on its own. All streams of all ranks join at its end.
struct Phase {
  std::string name;
  Seconds rest{};  // For which the GPUs have been idle at its start.
};

struct Declarations {
  std::vector<StreamSpec> streams;  // Operations name them by their index.
  std::vector<Phase> phases;
  Seconds launch_time{};  // That the host takes to launch one kernel.
  Seconds entry_time{};   // That the host takes in each phase before its first launch.
};

}  // namespace ringcast
