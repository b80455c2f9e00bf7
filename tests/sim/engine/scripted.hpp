#pragma once

#include "sim/engine/engine.hpp"

namespace ringcast::test {

// Programs written out in full, one batch a rank.
class Scripted final : public TaskSource {
 public:
  explicit Scripted(int ranks) : programs_(ranks) {}

  void add(int rank, const Task& task) { programs_[rank].tasks.push_back(task); }
  void exchange(int rank, Task task, const std::vector<Send>& sends,
                const std::vector<Receive>& receives) {
    Batch& program = programs_[rank];
    task.kind = TaskKind::exchange;
    task.sends = static_cast<int>(sends.size());
    task.receives = static_cast<int>(receives.size());
    program.tasks.push_back(task);
    program.sends.insert(program.sends.end(), sends.begin(), sends.end());
    program.receives.insert(program.receives.end(), receives.begin(), receives.end());
  }
  void collective(int rank, const Task& task, const std::vector<Send>& sends) {
    exchange(rank, task, sends, {});
    programs_[rank].tasks.back().kind = TaskKind::collective;
  }

  bool next(int rank, Batch& batch) override {
    batch = std::exchange(programs_[rank], {});
    return !batch.tasks.empty();
  }

 private:
  std::vector<Batch> programs_;
};

inline Task kernel_of(double microseconds_long) {
  return {.kind = TaskKind::kernel, .duration = to_ticks(microseconds(microseconds_long))};
}

}  // namespace ringcast::test
