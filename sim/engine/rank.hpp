// The engine's state for one rank: its streams, its GPU, and where its time went. The fields that
// are read most often come first, so that they share cache lines.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "sim/engine/engine.hpp"
#include "sim/engine/gpu.hpp"
#include "sim/engine/issued_task.hpp"

namespace ringcast {

// One bit for each stream. It is wider than a byte because a store to a byte may alias anything,
// which makes the compiler reload other fields.
using StreamSet = std::uint32_t;

constexpr StreamSet only(Stream stream) { return 1U << stream; }
inline Stream first_of(unsigned streams) { return static_cast<Stream>(std::countr_zero(streams)); }

struct StreamState {
  IssuedTask* front = nullptr;
  IssuedTask* back = nullptr;
  std::uint32_t finished = 0;
  std::uint32_t awaits = 0;  // The ticket count that the front task is waiting for.
  std::int32_t arrived = 0;  // How many members have posted a collective that this rank leads.
  StreamSet waiters = 0;     // The streams whose front task waits for a ticket of this stream.
};

struct alignas(64) RankState {
  std::int32_t rank = 0;
  StreamSet ready = 0;   // Streams whose front task has its ticket and has not started.
  StreamSet posted = 0;  // Streams whose front task is a transfer that has started.
  bool due = false;      // Listed to be advanced at this tick.
  bool exhausted = false;
  Activity activity = Activity::host;
  Activity last_cause = Activity::host;  // What the latest interval was counted as.
  bool was_flowing = false;              // Whether a transfer was flowing during that interval.
  std::int32_t flowing = 0;
  std::uint32_t batches = 0;

  TaskPool pool;
  Tick host_clock = 0;
  Tick wake = -1;
  Tick accounted_to = 0;
  Tick finish = 0;
  Tick transferring = 0;

  GpuState gpu;
  std::array<Tick, names_of(Activity{}).size()> spent{};
  std::array<StreamState, kStreams> streams;

  void enqueue(IssuedTask& issued) {
    StreamState& stream = streams[issued.task.stream];
    issued.next = nullptr;
    if (stream.front == nullptr) {
      bring_to_front(issued);
    } else {
      stream.back->next = &issued;
    }
    stream.back = &issued;
  }

  // Takes the finished task off the front of its stream.
  void dequeue(const IssuedTask& issued) {
    StreamState& stream = streams[issued.task.stream];
    ++stream.finished;
    for (unsigned left = stream.waiters; left != 0; left &= left - 1) {
      const Stream waiter = first_of(left);
      if (streams[waiter].awaits > stream.finished) continue;
      stream.waiters ^= only(waiter);
      ready |= only(waiter);
    }
    stream.front = nullptr;
    if (issued.next != nullptr) bring_to_front(*issued.next);
  }

  [[gnu::always_inline]] void prefetch_fronts() const {
    for (unsigned left = ready; left != 0; left &= left - 1)
      streams[first_of(left)].front->prefetch();
  }

  void account(Tick now, Activity as) {
    if (now == accounted_to) return;
    spent[static_cast<std::size_t>(as)] += now - accounted_to;
    transferring += was_flowing ? now - accounted_to : 0;
    accounted_to = now;
    last_cause = as;
  }

  void update_activity(Tick now) {
    account(now, activity);
    was_flowing = flowing > 0;
    if (gpu.kernel != nullptr) {
      activity = gpu.activity;
    } else if (posted != 0) {
      activity = flowing > 0 ? Activity::transfer : Activity::waiting;
    } else {
      activity = Activity::host;
    }
  }

  // Ends this rank's wait for the rank `late`, which has just posted. The wait counts as transfer
  // if a transfer delayed `late`, and otherwise as waiting.
  void stop_waiting(Tick now, RankState& late) {
    if (activity != Activity::waiting) return;
    late.account(now, late.activity);
    account(now, late.last_cause == Activity::transfer ? Activity::transfer : activity);
    activity = Activity::transfer;
  }

 private:
  void bring_to_front(IssuedTask& issued) {
    const Task& task = issued.task;
    streams[task.stream].front = &issued;
    if (issued.next != nullptr) issued.next->prefetch();
    if (StreamState& awaited = streams[task.after.stream]; awaited.finished < task.after.count) {
      streams[task.stream].awaits = task.after.count;
      awaited.waiters |= only(task.stream);
    } else {
      ready |= only(task.stream);
    }
  }
};

}  // namespace ringcast
