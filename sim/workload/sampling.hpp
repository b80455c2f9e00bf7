// Chooses a few packs to stand for all the packs that a job would see, and estimates the error.
//
// Attention's cost follows a pack's area, the sum of its squared document lengths. With a
// long-tailed histogram the area varies a hundredfold, and thirty independent draws miss its mean
// by a fifth. Sampling is therefore stratified. Many more packs are drawn, sorted by area and
// divided into equal strata, one for each pack wanted. Each stratum gives the pack nearest to its
// own mean.
#pragma once

#include <span>
#include <vector>

namespace ringcast {

struct Sampling {
  // Each chosen pack's area, divided by the mean area of all packs. Empty if no pack was left out,
  // since the mean is then exact.
  std::vector<double> areas;
  bool stratified = false;
  // The standard error of the mean of `areas`, as an estimate of 1.
  double area_error = 0;

  // Given a value for each chosen pack, returns how far their mean may be from the mean over all
  // packs, nine times in ten. The part of a value that is linear in the area has the area's error,
  // and the rest counts as noise.
  [[nodiscard]] double error_of_mean(std::span<const double> values) const;
};

// The indices of `count` of the `areas`, one from each stratum, in rising order of area.
std::vector<std::size_t> choose_by_strata(std::span<const double> areas, std::size_t count);

}  // namespace ringcast
