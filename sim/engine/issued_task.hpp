// The engine's record of an unfinished task, and the pool that these records come from.
#pragma once

#include <array>
#include <deque>
#include <utility>

#include "sim/engine/messages.hpp"
#include "sim/engine/task.hpp"

namespace ringcast {

// A task from its issue to its end. Once a transfer is posted, its `sms` and `memory_share` count
// only what it has not yet freed.
struct alignas(64) IssuedTask {
  IssuedTask* next = nullptr;  // The next task on its stream, or in the pool's free list.
  Tick begin = 0;              // When the host issued it; once it has started, its start time.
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

// Keeps one rank's tasks close together in memory. The record freed last is reused first, since it
// is still in the cache.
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
