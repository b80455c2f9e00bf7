// Runs a loop on several threads.
#pragma once

#include <cstddef>
#include <functional>

#include "sim/support/progress.hpp"

namespace ringcast {

// Calls `work(0)` to `work(count - 1)` on up to `threads` threads (0: one per core). If calls
// throw, the lowest index's exception is rethrown, so the outcome does not depend on the thread
// count.
void parallel_for(std::size_t count, int threads, const std::function<void(std::size_t)>& work,
                  const Progress& progress = {});

}  // namespace ringcast
