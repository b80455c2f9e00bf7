// The callback through which long tasks report progress.
#pragma once

#include <cstddef>
#include <functional>

namespace ringcast {

// It may be called from any thread, but never from two at once. If it throws, the task ends.
using Progress = std::function<void(std::size_t done, std::size_t all)>;

}  // namespace ringcast
