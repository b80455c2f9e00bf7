#pragma once

#include <cstddef>
#include <functional>

namespace ringcast {

// Told how much of a long task is done. It may be called from any thread, though one at a time,
// and what it throws ends the task.
using Progress = std::function<void(std::size_t done, std::size_t all)>;

}  // namespace ringcast
