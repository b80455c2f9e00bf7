// Means and quantiles.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

namespace ringcast {

inline double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// Interpolated between the two nearest values, as NumPy does. `values` must not be empty.
inline double quantile(std::vector<double> values, double fraction) {
  std::sort(values.begin(), values.end());
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  const double above = values[std::min(below + 1, values.size() - 1)];
  return values[below] + (above - values[below]) * (position - static_cast<double>(below));
}

}  // namespace ringcast
