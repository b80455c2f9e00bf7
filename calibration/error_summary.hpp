#pragma once

#include <span>

#include "sim/support/json.hpp"

namespace ringcast {

// Of relative errors, predicted over measured less one. All but the bias are of their sizes.
struct ErrorSummary {
  std::size_t count = 0;
  double median = 0;
  double p90 = 0;
  double p95 = 0;
  double worst = 0;
  double bias = 0;  // The median, with signs: above 0 if predictions are too slow.
};

ErrorSummary summarise_errors(std::span<const double> errors);
Json to_json(const ErrorSummary& summary);

}  // namespace ringcast
