#pragma once

#include <array>
#include <utility>

#include "sim/engine/task.hpp"

namespace ringcast {

// One rank's next few batches. The engine visits a thousand ranks in turn, so a program that was
// resumed for every step would have left the cache each time.
class ReadAhead {
 public:
  // `append(batch)` adds a step's tasks, or returns false once at the end of a pass; so does this.
  template <class Append>
  bool next(Batch& batch, Append append) {
    if (taken_ == held_ && !pass_is_over_) fill(append);
    if (taken_ == held_) return pass_is_over_ = false;
    const End from = ends_[taken_];
    const End to = ends_[++taken_];
    if (held_ == 1 && steps_.sends.size() > kEnough) {
      // An all-to-all's messages are not worth keeping room for.
      batch = std::exchange(steps_, {});
      return true;
    }
    __builtin_prefetch(steps_.sends.data() + from.sends);
    __builtin_prefetch(steps_.receives.data() + from.receives);
    batch.tasks.assign(steps_.tasks.begin() + from.tasks, steps_.tasks.begin() + to.tasks);
    batch.sends.assign(steps_.sends.begin() + from.sends, steps_.sends.begin() + to.sends);
    batch.receives.assign(steps_.receives.begin() + from.receives,
                          steps_.receives.begin() + to.receives);
    return true;
  }

 private:
  static constexpr int kSteps = 6;
  static constexpr std::size_t kEnough = 64;  // Tasks and sends.

  struct End {
    std::int32_t tasks = 0;
    std::int32_t sends = 0;
    std::int32_t receives = 0;
  };

  template <class Append>
  void fill(Append append) {
    steps_.clear();
    taken_ = held_ = 0;
    while (held_ < kSteps && steps_.tasks.size() + steps_.sends.size() < kEnough) {
      pass_is_over_ = !append(steps_);
      if (pass_is_over_) return;
      ends_[++held_] = {static_cast<std::int32_t>(steps_.tasks.size()),
                        static_cast<std::int32_t>(steps_.sends.size()),
                        static_cast<std::int32_t>(steps_.receives.size())};
    }
  }

  Batch steps_;
  int taken_ = 0;
  int held_ = 0;
  bool pass_is_over_ = false;
  std::array<End, kSteps + 1> ends_{};
};

}  // namespace ringcast
