#include "calibration/error_summary.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "sim/support/statistics.hpp"

namespace ringcast {

ErrorSummary summarise_errors(std::span<const double> errors) {
  if (errors.empty()) return {};
  std::vector<double> sizes;
  for (const double error : errors) sizes.push_back(std::abs(error));
  return {errors.size(),        quantile(sizes, 0.5),
          quantile(sizes, 0.9), quantile(sizes, 0.95),
          quantile(sizes, 1),   quantile({errors.begin(), errors.end()}, 0.5)};
}

Json to_json(const ErrorSummary& summary) {
  return {{"count", summary.count},   {"median_error", summary.median}, {"p90_error", summary.p90},
          {"p95_error", summary.p95}, {"worst_error", summary.worst},   {"bias", summary.bias}};
}

}  // namespace ringcast
