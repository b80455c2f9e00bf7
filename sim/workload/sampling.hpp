// How the packs that are simulated stand for all the packs that a job would see.
//
// Attention's cost follows the sum of a pack's squared document lengths, and with a long-tailed
// histogram that sum varies a hundredfold. Thirty independent draws then miss its mean by a fifth.
// So many more packs are sorted by that sum, and one is taken from each thirtieth of them: the one
// nearest to that stratum's mean.
#pragma once

#include <span>
#include <vector>

namespace ringcast {

struct Sampling {
  // Of each pack, its sum of squares over the mean of all packs'. Empty if the packs are all that
  // there are, so that their mean is exact.
  std::vector<double> areas;
  bool stratified = false;
  // The standard error of the mean of `areas`, as an estimate of 1.
  double area_error = 0;

  // How far the mean of one value for each pack may be from the mean over all packs, nine times in
  // ten. The part that follows the area inherits its error, and the rest counts as noise.
  [[nodiscard]] double error_of_mean(std::span<const double> values) const;
};

// The indices of `count` of the `areas`, one from each stratum, in rising order of area.
std::vector<std::size_t> choose_by_strata(std::span<const double> areas, std::size_t count);

}  // namespace ringcast
