#pragma once

#include <array>
#include <cstdint>

#include "sim/engine/engine.hpp"
#include "sim/engine/fifo.hpp"

// The engine's state for one rank.
namespace ringcast {

struct IssuedTask {
  Task task;
  Tick issued;
  std::uint32_t batch;
};

// Marks a send or receive that has found its other end.
inline constexpr Bytes kMatched{-1};

struct StreamState {
  Fifo<IssuedTask> tasks;
  std::uint32_t finished = 0;
  std::int32_t open = 0;     // Messages of the front task still to arrive.
  std::int32_t arrived = 0;  // On a collective's first member: members that have posted.
  bool posted = false;       // The front task is a transfer, and has started.
  int held_sms = 0;
  float memory_load = 0;
  Tick begin = 0;
  Fifo<Send> sends;
  Fifo<Receive> receives;

  [[nodiscard]] const Task& front() const { return tasks.front().task; }
  [[nodiscard]] std::span<Send> front_sends() const { return sends.first(front().sends); }
  [[nodiscard]] std::span<Receive> front_receives() const {
    return receives.first(front().receives);
  }
};

struct RankState {
  static constexpr int kNoKernel = -1;

  unsigned startable = 0;   // A bit for each stream whose front task has not started.
  int running = kNoKernel;  // The stream of the kernel on the GPU.
  int posted = 0;
  int flowing = 0;
  int held_sms = 0;
  float memory_load = 0;
  bool due = false;  // Listed to be advanced at this tick.
  bool exhausted = false;
  std::uint32_t batches = 0;

  Tick host_clock = 0;
  Tick wake = -1;

  double speed = 1;
  double slowdown = 1;
  Tick kernel_end = 0;
  Tick kernel_left_the_gpu = 0;
  double power = 0;  // Ticks of boost in hand.

  Activity activity = Activity::host;
  Activity last_cause = Activity::host;  // Of the latest stretch of time.
  Tick accounted_to = 0;
  Tick finish = 0;
  std::array<Tick, names_of(Activity{}).size()> spent{};

  std::array<StreamState, kStreams> streams;

  void account(Tick now, Activity as) {
    if (now == accounted_to) return;
    spent[static_cast<std::size_t>(as)] += now - accounted_to;
    accounted_to = now;
    last_cause = as;
  }
};

}  // namespace ringcast
