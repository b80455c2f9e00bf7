// Finds the value of one key at which a sweep's curve levels off, or two curves cross. The sweep's
// own points bracket each value, and bisection narrows it to 1%.
#pragma once

#include "sim/planning/sweep.hpp"

namespace ringcast {

// Returns the index of the key's axis. If the key is not varied yet, adds an axis that runs from a
// 16th of the scenario's value to 16 times that value.
std::size_t add_break_even_axis(const Settings& settings, std::string_view key,
                                std::vector<Axis>& axes);

std::vector<BreakEven> find_break_even(const Settings& settings, const SweepOptions& options,
                                       const Sweep& sweep, std::size_t axis);

}  // namespace ringcast
