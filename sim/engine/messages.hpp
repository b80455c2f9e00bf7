#pragma once

#include <algorithm>
#include <span>

#include "sim/engine/rank.hpp"

// A posted exchange keeps its sends and its receives sorted by peer, so that each finds its match.
namespace ringcast {

// The first unmatched message to or from `peer`, in a list sorted by peer.
template <class Message>
Message* find_unmatched(std::span<Message> messages, int peer) {
  auto at = messages.begin();
  if (messages.size() > 2) {
    // An all-to-all lists nearly every rank, so a peer is close to its own number.
    const auto guess = std::clamp<std::ptrdiff_t>(peer - at->peer - 1, 0, std::ssize(messages) - 2);
    at = at[guess].peer < peer && at[guess + 1].peer >= peer
             ? at + guess + 1
             : std::partition_point(at, messages.end(),
                                    [&](const Message& message) { return message.peer < peer; });
  }
  for (; at != messages.end() && at->peer <= peer; ++at) {
    if (at->peer == peer && at->bytes != kMatched) return &*at;
  }
  return nullptr;
}

template <class Message>
void enqueue(Fifo<Message>& queue, const Message*& pending, int count) {
  Message* added = queue.extend(count);
  if (count == 1) {
    *added = *pending++;
    return;
  }
  std::copy_n(pending, count, added);
  pending += count;
  const auto by_peer = [](const Message& a, const Message& b) { return a.peer < b.peer; };
  if (!std::is_sorted(added, added + count, by_peer))
    std::stable_sort(added, added + count, by_peer);
}

}  // namespace ringcast
