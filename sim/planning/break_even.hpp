// Where along one key of a sweep a curve levels off, and where two curves cross. The sweep's own
// points bracket each place, and bisection narrows it to 1%.
#pragma once

#include "sim/planning/sweep.hpp"

namespace ringcast {

// The position of the key's axis. Unless it is varied already, it gets one from a 16th of the
// scenario's value to 16 times it.
std::size_t add_break_even_axis(const Settings& settings, std::string_view key,
                                std::vector<Axis>& axes);

std::vector<BreakEven> find_break_even(const Settings& settings, const SweepOptions& options,
                                       const Sweep& sweep, std::size_t axis);

}  // namespace ringcast
