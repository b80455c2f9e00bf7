#pragma once

#include <utility>
#include <vector>

#include "sim/engine/task.hpp"

namespace ringcast {

// One rank's next few batches. The engine visits a thousand ranks in turn, so a program that was
// resumed for every step would have left the cache each time.
class ReadAhead {
 public:
  // `append(batch)` adds a step's tasks, or returns false once at the end of a pass; so does this.
  template <class Append>
  bool next(Batch& batch, Append append) {
    if (taken_ + 1 >= ends_.size() && !pass_is_over_) fill(append);
    if (taken_ + 1 >= ends_.size()) return pass_is_over_ = false;
    const End from = ends_[taken_];
    const End to = ends_[++taken_];
    if (ends_.size() == 2) {
      // An all-to-all's messages are not worth keeping room for.
      batch = std::exchange(steps_, {});
      return true;
    }
    batch.tasks.assign(steps_.tasks.begin() + from.tasks, steps_.tasks.begin() + to.tasks);
    batch.sends.assign(steps_.sends.begin() + from.sends, steps_.sends.begin() + to.sends);
    batch.receives.assign(steps_.receives.begin() + from.receives,
                          steps_.receives.begin() + to.receives);
    return true;
  }

 private:
  static constexpr std::size_t kEnough = 96;  // Tasks and sends.

  struct End {
    std::ptrdiff_t tasks;
    std::ptrdiff_t sends;
    std::ptrdiff_t receives;
  };

  template <class Append>
  void fill(Append append) {
    steps_.clear();
    ends_.assign(1, {});
    taken_ = 0;
    while (steps_.tasks.size() + steps_.sends.size() < kEnough) {
      pass_is_over_ = !append(steps_);
      if (pass_is_over_) return;
      ends_.push_back({std::ssize(steps_.tasks), std::ssize(steps_.sends), std::ssize(steps_.receives)});
    }
  }

  Batch steps_;
  std::vector<End> ends_;
  std::size_t taken_ = 0;
  bool pass_is_over_ = false;
};

}  // namespace ringcast
