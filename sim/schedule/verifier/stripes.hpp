// Numbers tokens stripe by stripe: 0, n, 2n, ..., then 1, n + 1, ... A run whose stride divides n
// is then a few ranges of positions, so striped layouts need no loop over tokens.
#pragma once

#include <numeric>

#include "sim/support/error.hpp"
#include "sim/support/limits.hpp"
#include "sim/workload/tokens.hpp"

namespace ringcast::verifier {

class Stripes {
 public:
  explicit Stripes(Index tokens) : tokens_(tokens), length_(tokens) {}

  // Every run must be admitted before any is converted.
  void admit(const Run& run) {
    if (run.count <= 1 || run.stride == count_ || count_ % run.stride == 0) return;
    count_ = std::lcm(count_, run.stride);
    if (count_ > limits::kGpus) {
      throw InputError("the verifier cannot decide: strides with no common multiple up to {} meet",
                       limits::kGpus);
    }
    length_ = (tokens_ + count_ - 1) / count_;
  }

  [[nodiscard]] Index positions() const { return count_ * length_; }

  template <class Visit>
  void for_each_range(const Run& run, Visit visit) const {
    if (count_ == 1) return visit(Range{run.first, run.first + run.count});
    const Index parts = run.count > 1 ? count_ / run.stride : 1;
    for (Index part = 0; part < std::min(parts, run.count); ++part) {
      const Index token = run.first + part * run.stride;
      const Index begin = token % count_ * length_ + token / count_;
      visit(Range{begin, begin + (run.count - part + parts - 1) / parts});
    }
  }

  template <class Visit>
  void for_each_run(Range positions, Visit visit) const {
    while (!positions.empty()) {
      const Index stripe = positions.begin / length_;
      const Index end = std::min(positions.end, (stripe + 1) * length_);
      const Run run =
          Run{stripe + positions.begin % length_ * count_, end - positions.begin, count_}.within(
              {0, tokens_});
      if (run.count > 0) visit(run);
      positions.begin = end;
    }
  }

 private:
  Index tokens_;
  Index count_ = 1;
  Index length_;
};

}  // namespace ringcast::verifier
