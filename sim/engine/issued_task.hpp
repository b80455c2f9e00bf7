#pragma once

#include <utility>
#include <vector>

#include "sim/engine/messages.hpp"
#include "sim/engine/task.hpp"

namespace ringcast {

// A task from its issue to its end. A posted transfer's `sms` and `memory_share` are what it still
// holds.
struct alignas(64) IssuedTask {
  IssuedTask* next = nullptr;  // On its stream, or among the unused.
  Tick begin = 0;              // When the host issued it, until it starts.
  std::uint32_t batch = 0;
  std::int32_t open = 0;  // Messages still to arrive.
  Task task;
  Messages<Send> sends;
  Messages<Receive> receives;
};

// Hands out the task that ended last, which is still in the cache.
class TaskPool {
 public:
  IssuedTask& take() {
    return unused_ != nullptr ? *std::exchange(unused_, unused_->next) : grow();
  }
  void give_back(IssuedTask& task) { task.next = std::exchange(unused_, &task); }

 private:
  static constexpr std::size_t kBlock = 64;

  [[gnu::noinline]] IssuedTask& grow() {
    for (IssuedTask& task : blocks_.emplace_back(kBlock)) give_back(task);
    return take();
  }

  IssuedTask* unused_ = nullptr;
  std::vector<std::vector<IssuedTask>> blocks_;
};

}  // namespace ringcast
