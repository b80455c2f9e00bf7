#include "calibration/tool/error_study.hpp"

#include <cmath>

namespace ringcast {
namespace {

double times_of(const Miss& miss, const std::string& parameter) {
  for (const Excursion& excursion : miss.evidence.excursions) {
    if (excursion.parameter == parameter) return excursion.times;
  }
  return 0;
}

}  // namespace

void ErrorStudy::predict(std::span<const Observation> rows, const Profile& profile,
                         std::vector<Miss>& into) {
  for (const Observation& row : rows) {
    if (row.covers.size() != 1) continue;
    const Evidence evidence = judge(row.covers.front(), profile, row.hardware);
    const char* base = evidence.scope == Scope::transfers ? "error.collective" : "error.kernel";
    into.push_back({std::abs(row.log_error(profile)), evidence.own_error, profile.at(base).value,
                    row.gpu + " " + row.covers.front().subject, evidence});
  }
}

void ErrorStudy::settle(const std::string& parameter, std::string method,
                        const std::vector<Miss>& misses) {
  widths_.set(parameter, {0});
  std::vector<std::pair<double, const Miss*>> needed;
  std::map<std::string, double> group_sizes;
  for (const Miss& miss : misses) {
    const double times = times_of(miss, parameter);
    if (times == 0) continue;
    const double known = std::hypot(miss.inside, miss.evidence.added_error(widths_));
    needed.emplace_back(std::sqrt(std::max(0.0, miss.error * miss.error - known * known)) / times,
                        &miss);
    ++group_sizes[miss.group];
  }
  invariant(!needed.empty(), "some timing leaves its domain in each way that is studied");
  std::sort(needed.begin(), needed.end());
  double covered = 0;
  const auto enough = std::find_if(needed.begin(), needed.end(), [&](const auto& entry) {
    covered += 1 / group_sizes[entry.second->group];
    return covered >= kCoverage * static_cast<double>(group_sizes.size());
  });
  widths_.set(parameter, {enough->first});
  found_.push_back({parameter, std::move(method), needed.size(), enough->first});
}

double ErrorStudy::coverage(const std::vector<Miss>& misses) const {
  const auto inside = std::count_if(misses.begin(), misses.end(), [&](const Miss& miss) {
    return miss.error <=
           std::hypot(std::max(miss.inside, miss.floor), miss.evidence.added_error(widths_));
  });
  return static_cast<double>(inside) / static_cast<double>(misses.size());
}

}  // namespace ringcast
