#include "sim/workload/sampling.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

#include "sim/support/statistics.hpp"

namespace ringcast {

double Sampling::error_of_mean(std::span<const double> values) const {
  if (areas.size() != values.size() || values.size() < 2) return 0;
  const auto count = static_cast<double>(values.size());
  const double mean_area = mean_of(areas);
  const double mean_value = mean_of(values);
  double covariance = 0;
  double variance = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    covariance += (areas[i] - mean_area) * (values[i] - mean_value);
    variance += (areas[i] - mean_area) * (areas[i] - mean_area);
  }
  const double slope = variance > 1e-12 ? covariance / variance : 0;
  const auto residual = [&](std::size_t i) {
    return values[i] - mean_value - slope * (areas[i] - mean_area);
  };
  std::vector<std::size_t> by_area(values.size());
  std::iota(by_area.begin(), by_area.end(), 0);
  std::stable_sort(by_area.begin(), by_area.end(),
                   [&](auto a, auto b) { return areas[a] < areas[b]; });
  double noise = 0;
  for (std::size_t i = stratified ? 1 : 0; i < values.size(); ++i) {
    // Neighbouring strata are alike, so their difference shows the noise and not the trend.
    noise += stratified ? std::pow(residual(by_area[i]) - residual(by_area[i - 1]), 2) / 2
                        : std::pow(residual(i), 2);
  }
  const double standard_error =
      std::hypot(slope * area_error, std::sqrt(noise / (count - 1) / count));
  return standard_error * boost::math::quantile(boost::math::students_t(count - 1), 0.95);
}

std::vector<std::size_t> choose_by_strata(std::span<const double> areas, std::size_t count) {
  std::vector<std::pair<double, std::size_t>> sorted;
  for (std::size_t i = 0; i < areas.size(); ++i) sorted.emplace_back(areas[i], i);
  std::sort(sorted.begin(), sorted.end());
  std::vector<std::size_t> chosen;
  for (std::size_t stratum = 0; stratum < count; ++stratum) {
    const std::size_t begin = stratum * areas.size() / count;
    const auto members =
        std::span(sorted).subspan(begin, (stratum + 1) * areas.size() / count - begin);
    double mean = 0;
    for (const auto& member : members) mean += member.first / static_cast<double>(members.size());
    chosen.push_back(std::min_element(members.begin(), members.end(), [&](auto& a, auto& b) {
                       return std::abs(a.first - mean) < std::abs(b.first - mean);
                     })->second);
  }
  return chosen;
}

}  // namespace ringcast
