// The list in which a transfer's sends, or its receives, wait to be matched.
#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "sim/support/units.hpp"

namespace ringcast {

// Marks a send or receive that has found its other end.
inline constexpr Bytes kMatched{-1};

// Sorted by peer, so that a match is found quickly.
template <class Message>
class Messages {
 public:
  // Copies `count` messages from `pending`, and moves `pending` past them.
  void assign(const Message*& pending, int count) {
    count_ = count;
    if (count == 1) one_ = *pending;
    if (count > 1) assign_many(pending);
    pending += count;
  }

  void clear() {
    if (count_ > 1) many_.reset();
  }

  [[nodiscard]] std::span<Message> all() {
    return {count_ > 1 ? many_.get() : &one_, static_cast<std::size_t>(count_)};
  }

  // The first message to or from `peer` that is not matched yet.
  Message* find_unmatched(int peer) {
    if (count_ > 1) return search(peer);
    return count_ == 1 && one_.peer == peer && one_.bytes != kMatched ? &one_ : nullptr;
  }

 private:
  [[gnu::noinline]] void assign_many(const Message* pending) {
    many_ = std::make_unique_for_overwrite<Message[]>(count_);  // NOLINT(*-avoid-c-arrays)
    std::copy_n(pending, count_, many_.get());
    const auto by_peer = [](const Message& a, const Message& b) { return a.peer < b.peer; };
    const std::span<Message> messages = all();
    if (!std::is_sorted(messages.begin(), messages.end(), by_peer)) {
      std::stable_sort(messages.begin(), messages.end(), by_peer);
    }
    one_ = messages.front();
  }

  Message* search(int peer) {
    Message* at = many_.get();
    Message* const end = at + count_;
    const auto is_before = [&](const Message& message) { return message.peer < peer; };
    // An all-to-all lists every rank but its own, so a peer's index can be guessed to within one.
    // Try there before a binary search.
    Message* const near = at + std::clamp(peer - one_.peer - 2, 0, count_ - 2);
    at = is_before(*near) && (end - near == 2 || !is_before(near[2]))
             ? std::find_if_not(near + 1, end, is_before)
             : std::partition_point(at, end, is_before);
    for (; at != end && at->peer == peer; ++at) {
      if (at->bytes != kMatched) return at;
    }
    return nullptr;
  }

  std::int32_t count_ = 0;
  Message one_{};                    // The only message, as is usual, or else a copy of the first.
  std::unique_ptr<Message[]> many_;  // NOLINT(*-avoid-c-arrays)
};

}  // namespace ringcast
