#pragma once

#include <cstdint>
#include <queue>
#include <vector>

#include "sim/engine/task.hpp"

namespace ringcast {

enum class EventKind : std::uint32_t { flow_starts, flow_ends, kernel_ends, task_issued };

struct Event {
  EventKind kind;
  std::int32_t subject;  // A flow or a rank.
};

// Ranks in step make thousands of events at the same tick, so the heap holds buckets of them.
class EventQueue {
 public:
  [[nodiscard]] bool empty() const { return heap_.empty(); }

  void push(Tick time, Event event) {
    Entry& recent = recent_[slot(time)];
    if (recent.time != time) open_bucket(time, recent);
    buckets_[recent.bucket].push_back(event);
  }

  // Replaces `events` with all those of the earliest tick.
  Tick pop(std::vector<Event>& events) {
    const Tick time = heap_.top().time;
    if (Entry& recent = recent_[slot(time)]; recent.time == time) recent = {};
    events.clear();
    while (!heap_.empty() && heap_.top().time == time) {
      std::vector<Event>& bucket = buckets_[heap_.top().bucket];
      if (events.empty()) {
        events.swap(bucket);
      } else {
        events.insert(events.end(), bucket.begin(), bucket.end());
      }
      bucket.clear();
      if (bucket.capacity() > kLargestKeptBucket) bucket.shrink_to_fit();
      unused_.push_back(heap_.top().bucket);
      heap_.pop();
    }
    return time;
  }

 private:
  static constexpr unsigned kSlotBits = 10;
  static constexpr std::size_t kLargestKeptBucket = 1U << 15U;

  struct Entry {
    Tick time = -1;
    std::int32_t bucket = 0;
    bool operator<(const Entry& other) const {
      return time > other.time;
    }
  };

  [[gnu::noinline]] void open_bucket(Tick time, Entry& recent) {
    if (unused_.empty()) {
      unused_.push_back(static_cast<std::int32_t>(buckets_.size()));
      buckets_.emplace_back();
    }
    recent = {time, unused_.back()};
    unused_.pop_back();
    heap_.push(recent);
  }

  static std::size_t slot(Tick time) {
    return static_cast<std::uint64_t>(time) * 0x9E3779B97F4A7C15U >> (64 - kSlotBits);
  }

  std::priority_queue<Entry> heap_;
  std::vector<std::vector<Event>> buckets_;
  std::vector<std::int32_t> unused_;
  std::vector<Entry> recent_ = std::vector<Entry>(1U << kSlotBits);  // A bucket for a recent tick.
};

}  // namespace ringcast
