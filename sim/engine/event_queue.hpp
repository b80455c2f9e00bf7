// The engine's queue of future events, ordered by time.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "sim/engine/task.hpp"

namespace ringcast {

enum class EventKind : std::uint32_t { flow_starts, flow_ends, kernel_ends, task_issued };

struct Event {
  EventKind kind;
  std::int32_t subject;  // A flow or a rank.
};

// A radix heap in base 64. An event goes in the bucket of the highest digit in which its time
// differs from the current time. Ranks that run in lockstep make thousands of events at one tick,
// and those are popped as one list.
class EventQueue {
 public:
  [[nodiscard]] bool empty() const { return levels_in_use_ == 0; }

  // `time` must not be before the last tick that was popped.
  void push(Tick time, Event event) {
    Bucket*& recent = recent_[static_cast<std::size_t>(event.kind)];
    if (recent == nullptr || recent->first_time != time) recent = bucket_for(time);
    if (recent->first_time == time) {
      recent->events.push_back(event);
    } else {
      recent->others.emplace_back(time, event);
      recent->earliest = std::min(recent->earliest, time);
    }
  }

  // Replaces `events` with all events of the earliest tick, in the order pushed. Returns that tick.
  Tick pop(std::vector<Event>& events) {
    const int level = std::countr_zero(levels_in_use_);
    std::uint64_t& digits = digits_in_use_[level];
    Bucket& bucket = *std::exchange(buckets_[level][std::countr_zero(digits) % kDigits], nullptr);
    digits &= digits - 1;
    if (digits == 0) levels_in_use_ &= levels_in_use_ - 1;

    now_ = bucket.earliest;
    recent_ = {};
    events.clear();
    if (bucket.first_time == bucket.earliest) events.swap(bucket.events);
    for (const Event event : bucket.events) push(bucket.first_time, event);
    for (const auto& [time, event] : bucket.others) {
      if (time == bucket.earliest) {
        events.push_back(event);
      } else {
        push(time, event);
      }
    }
    empty_out(bucket.events);
    empty_out(bucket.others);
    bucket.next_unused = std::exchange(unused_, &bucket);
    return bucket.earliest;
  }

 private:
  static constexpr std::size_t kLargestKept = 4096;
  static constexpr unsigned kBits = 6;
  static constexpr unsigned kDigits = 1U << kBits;
  static constexpr unsigned kLevels = 64 / kBits + 1;

  struct Bucket {
    Tick first_time = 0;  // The time of the first event pushed, which all of `events` share.
    Tick earliest = 0;
    std::vector<Event> events;
    std::vector<std::pair<Tick, Event>> others;
    Bucket* next_unused = nullptr;
  };

  // Frees large lists. Buckets are reused, so each would otherwise grow to the busiest tick's size.
  template <class Item>
  static void empty_out(std::vector<Item>& items) {
    items.clear();
    if (items.capacity() > kLargestKept) items = std::vector<Item>();
  }

  Bucket* bucket_for(Tick time) {
    const auto bits = static_cast<std::uint64_t>(time);
    const unsigned level = (std::bit_width((bits ^ now_) | 1U) - 1) / kBits;
    const unsigned digit = (bits >> (level * kBits)) % kDigits;
    Bucket*& bucket = buckets_[level][digit];
    if (bucket != nullptr) return bucket;
    levels_in_use_ |= 1U << level;
    digits_in_use_[level] |= std::uint64_t{1} << digit;
    bucket = unused_ != nullptr ? std::exchange(unused_, unused_->next_unused) : grow();
    bucket->first_time = bucket->earliest = time;
    return bucket;
  }
  [[gnu::noinline]] Bucket* grow() { return &store_.emplace_back(); }

  std::uint64_t now_ = 0;
  unsigned levels_in_use_ = 0;
  std::array<std::uint64_t, kLevels> digits_in_use_{};
  std::array<std::array<Bucket*, kDigits>, kLevels> buckets_{};
  std::array<Bucket*, 4> recent_{};  // Where the last event of each kind went.
  Bucket* unused_ = nullptr;
  std::deque<Bucket> store_;
};

}  // namespace ringcast
