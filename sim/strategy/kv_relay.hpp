#pragma once

#include <optional>
#include <vector>

#include "sim/strategy/ring_order.hpp"

namespace ringcast {

// Brings each KV block to this member in time for its step of the ring.
class KvRelay {
 public:
  KvRelay(Builder& builder, const Habits& habits, const RingOrder& order, const Kv& own,
          bool keeps_blocks);

  // Waits for the step's block, posts the transfers that overlap the step, and gives the block
  // unless it skips this member.
  const std::optional<Kv>& advance(int step);

  // Waits for what is in flight and releases every block, but hands the last over if asked to.
  std::optional<Kv> finish(bool keep_last);

 private:
  struct Hop {
    Ticket ticket;
    std::optional<Kv> arriving;
  };

  Hop post(int from_step, int to_step, Stream stream, Group communicator);
  void retire(const std::optional<Kv>& block);

  Builder& builder_;
  const Habits& habits_;
  const RingOrder& order_;
  Kv own_;
  bool keeps_blocks_;
  std::optional<Kv> current_;
  std::optional<Kv> window_first_;  // Outlives its step, as the outer ring is still sending it.
  Hop inner_;
  Hop outer_;
  int inner_step_ = 0;
  std::vector<Kv> kept_;
};

}  // namespace ringcast
