// Buffers one rank's next few batches of tasks. The engine visits thousands of ranks in turn, so a
// program that was resumed for only one section at a time would miss the cache every time.
#pragma once

#include <array>
#include <utility>

#include "sim/engine/task.hpp"

namespace ringcast {

class ReadAhead {
 public:
  // Fills `batch` with the next section's tasks. `append(sections)` supplies one more section. Both
  // return false once at the end of each phase.
  template <class Append>
  bool next(Batch& batch, Append append) {
    if (taken_ == held_ && !phase_is_over_) fill(append);
    if (taken_ == held_) return phase_is_over_ = false;
    const End from = ends_[taken_];
    const End to = ends_[++taken_];
    if (held_ == 1 && sections_.sends.size() > kEnough) {
      // Hand over a large section, such as an all-to-all, rather than keep a buffer of its size.
      batch = std::exchange(sections_, {});
      return true;
    }
    __builtin_prefetch(sections_.sends.data() + from.sends);
    __builtin_prefetch(sections_.receives.data() + from.receives);
    batch.tasks.assign(sections_.tasks.begin() + from.tasks, sections_.tasks.begin() + to.tasks);
    batch.sends.assign(sections_.sends.begin() + from.sends, sections_.sends.begin() + to.sends);
    batch.receives.assign(sections_.receives.begin() + from.receives,
                          sections_.receives.begin() + to.receives);
    return true;
  }

 private:
  static constexpr int kSections = 6;
  static constexpr std::size_t kEnough = 64;  // Reading ahead stops at this many tasks and sends.

  struct End {
    std::int32_t tasks = 0;
    std::int32_t sends = 0;
    std::int32_t receives = 0;
  };

  template <class Append>
  void fill(Append append) {
    sections_.clear();
    taken_ = held_ = 0;
    while (held_ < kSections && sections_.tasks.size() + sections_.sends.size() < kEnough) {
      phase_is_over_ = !append(sections_);
      if (phase_is_over_) return;
      ends_[++held_] = {static_cast<std::int32_t>(sections_.tasks.size()),
                        static_cast<std::int32_t>(sections_.sends.size()),
                        static_cast<std::int32_t>(sections_.receives.size())};
    }
  }

  Batch sections_;
  int taken_ = 0;
  int held_ = 0;
  bool phase_is_over_ = false;
  std::array<End, kSections + 1> ends_{};
};

}  // namespace ringcast
