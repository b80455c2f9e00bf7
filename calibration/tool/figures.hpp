#pragma once

#include "calibration/tool/shipped_fit.hpp"

namespace ringcast {

// Rewrites each block between <!-- NAME --> and <!-- end --> in docs/validation.md and README.md,
// and calibration/recorded/held_out.csv, from which the plots are drawn.
void write_figures(const ShippedFit& fit, const std::filesystem::path& root);

// What the compiled-in profiles predict for the committed measurements, a sample of them for
// kernels and collectives. If this moves, the figures are out of date.
std::string shipped_predictions(const std::filesystem::path& root);

}  // namespace ringcast
