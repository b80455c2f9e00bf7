#pragma once

#include <array>
#include <deque>
#include <utility>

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

  [[gnu::always_inline]] void prefetch() const {
    __builtin_prefetch(this);
    __builtin_prefetch(&sends);
    __builtin_prefetch(&receives);
  }
};

// One rank's tasks, kept side by side. It hands out the one that ended last, which is still in the
// cache.
class TaskPool {
 public:
  using Store = std::deque<std::array<IssuedTask, 4>>;

  IssuedTask& take(Store& store) {
    if (unused_ == nullptr) grow(store);
    return *std::exchange(unused_, unused_->next);
  }
  void give_back(IssuedTask& task) { task.next = std::exchange(unused_, &task); }

 private:
  [[gnu::noinline]] void grow(Store& store) {
    for (IssuedTask& task : store.emplace_back()) give_back(task);
  }

  IssuedTask* unused_ = nullptr;
};

}  // namespace ringcast
