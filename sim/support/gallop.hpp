// Galloping (exponential) search.
#pragma once

#include <algorithm>

namespace ringcast {

// Like std::partition_point, but its cost is logarithmic in the answer's distance from `begin`.
template <class Iterator, class Predicate>
Iterator gallop(Iterator begin, Iterator end, Predicate is_before) {
  std::ptrdiff_t step = 1;
  for (; step <= end - begin && is_before(begin[step - 1]); step *= 2) begin += step;
  return std::partition_point(begin, begin + std::min(step - 1, end - begin), is_before);
}

}  // namespace ringcast
