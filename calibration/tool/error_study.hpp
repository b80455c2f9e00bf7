// How much wider the range must be outside a domain, from timings that lie outside one.
//
// Each width is the least that covers nine in ten such timings, on top of the error inside the
// domain and the widths found before it. Each GPU's kernel or call counts alike, however often it
// was timed. The timings are ones that the profile at hand never saw: those of
// another GPU, or a kind that was left out of a fit on purpose.
#pragma once

#include "calibration/fit/fit.hpp"

namespace ringcast {

inline constexpr double kCoverage = 0.9;

// One timing, predicted by a profile that did not see it.
struct Miss {
  double error;   // Logarithmic, and positive.
  double inside;  // The error of held-out timings inside the domain.
  double floor;   // The least width that a range has there.
  std::string group;
  Evidence evidence;
};

struct ErrorWidth {
  std::string parameter;
  std::string method;
  std::size_t timings;
  double value;
};

class ErrorStudy {
 public:
  explicit ErrorStudy(Profile priors) : widths_(std::move(priors)) {}

  // Appends the misses of rows that each cover one subject.
  static void predict(std::span<const Observation> rows, const Profile& profile,
                      std::vector<Miss>& into);

  // Finds `parameter` from those of the misses that leave their domain in its way.
  void settle(const std::string& parameter, std::string method, const std::vector<Miss>& misses);

  // The share of the misses that are inside their range.
  [[nodiscard]] double coverage(const std::vector<Miss>& misses) const;

  [[nodiscard]] const std::vector<ErrorWidth>& found() const { return found_; }

 private:
  Profile widths_;
  std::vector<ErrorWidth> found_;
};

}  // namespace ringcast
