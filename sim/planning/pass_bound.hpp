// A lower bound on one rank's pass: its longest chain of tasks. A task starts after
//
//   1. the task before it on its stream, the task that its ticket names, and its launch by the
//   host;
//   2. if it waits for a transfer that its own stream started: that start, plus the kernels k in
//      between, plus x s / (1 + s). For the x that the transfer lasts, those kernels run at least
//      1 + s times slower, or not at all.
//
// Kernels also gain time from power in hand (sim/engine/gpu.hpp). Two chains allow for that, and
// the longer one counts:
//
//   boosted    Every kernel gains its whole boost.
//   sustained  No kernel gains anything. Instead an idle tick counts as 1 - r, since it earns r for
//              a later kernel, and the power earned in other ways comes off the total. After the
//              last kernel that could spend power, an idle tick counts in full.
#pragma once

#include <array>
#include <vector>

#include "sim/engine/engine.hpp"
#include "sim/planning/link_bound.hpp"

namespace ringcast {

class PassBound {
 public:
  PassBound(const EngineOptions& options, int gpu_sms, double gpu_speed);

  // Takes the tasks in their order of issue.
  void add(const Task& task, TransferTicks transfer);

  [[nodiscard]] double ticks() const;

 private:
  static constexpr int kNone = -1;

  // Other tasks are named by their place in the order of issue.
  struct Link {
    Task task;
    TransferTicks transfer;
    int previous;  // On its stream.
    int awaited;
    double launched;
  };
  struct Weights {
    bool is_boosted;
    double idle;
  };

  [[nodiscard]] double longest_chain(Weights weights) const;
  [[nodiscard]] double kernel_ticks(const Task& kernel, Weights weights) const;
  [[nodiscard]] double ticks_beside(const Link& transfer, int last, Weights weights) const;

  int sms_;
  double speed_;
  double recovery_;  // r
  double earned_;    // By the rest before the pass, and by kernels that draw little power.
  double host_ = 0;
  std::vector<Link> links_;
  std::array<std::vector<int>, kStreams> streams_;
  std::array<int, kStreams> last_boosted_{};
  unsigned boosted_streams_ = 0;  // A bit for each stream with a kernel that can spend power.
};

}  // namespace ringcast
