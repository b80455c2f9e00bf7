#include "sim/strategy/kv_relay.hpp"

namespace ringcast {

KvRelay::KvRelay(Builder& builder, const Habits& habits, const RingOrder& order, const Kv& own,
                 bool keeps_blocks)
    : builder_(builder),
      habits_(habits),
      order_(order),
      own_(habits.joins_kv ? builder.copied(own, own) : own),
      keeps_blocks_(keeps_blocks),
      current_(own_) {}

const std::optional<Kv>& KvRelay::advance(int step) {
  const int window = order_.window();
  if (step > 0) {
    const bool was_window_first = inner_step_ == 0;
    inner_step_ = inner_step_ + 1 == window ? 0 : inner_step_ + 1;
    const Hop& hop = inner_step_ == 0 ? outer_ : inner_;
    builder_.wait(hop.ticket);
    if (was_window_first && window < order_.steps()) {
      window_first_ = current_;
    } else {
      retire(current_);
    }
    if (inner_step_ == 0) retire(std::exchange(window_first_, std::nullopt));
    current_ = hop.arriving;
  }
  if (inner_step_ == 0 && step + window < order_.steps()) {
    outer_ = post(step, step + window, kOuterKvStream, order_.outer_group());
  }
  if (inner_step_ + 1 < window) inner_ = post(step, step + 1, kInnerKvStream, order_.inner_group());
  return current_;
}

// A block comes from its holder at `from_step`, or straight from its owner if it skipped that one.
KvRelay::Hop KvRelay::post(int from_step, int to_step, Stream stream, Group communicator) {
  const int self = order_.self();
  const auto source_of = [&](int block) {
    const int holder = order_.holder(block, from_step);
    return order_.visits(holder, block) ? holder : block;
  };
  const int held = order_.block_at(from_step);
  if (const int next = order_.holder(held, to_step); current_ && order_.visits(next, held)) {
    order_.send(builder_, next, *current_);
  }
  if (held != self && source_of(self) == self) {
    const int next = order_.holder(self, to_step);
    if (order_.visits(next, self)) order_.send(builder_, next, own_);
  }
  Hop hop;
  if (const int wanted = order_.block_at(to_step); order_.visits(self, wanted)) {
    hop.arriving = order_.receive(builder_, source_of(wanted), own_, wanted);
  }
  hop.ticket = builder_.exchange(stream, communicator, habits_.paired);
  return hop;
}

void KvRelay::retire(const std::optional<Kv>& block) {
  if (!block || block->k.buffer == own_.k.buffer) return;
  if (keeps_blocks_) {
    kept_.push_back(*block);
  } else {
    builder_.release(*block);
  }
}

std::optional<Kv> KvRelay::finish(bool keep_last) {
  const std::optional<Kv> last = keep_last ? current_ : std::nullopt;
  if (!keep_last) retire(current_);
  retire(window_first_);
  for (const Kv& block : kept_) builder_.release(block);
  if (habits_.joins_kv && !(keep_last && order_.steps() == 1)) builder_.release(own_);
  return last;
}

}  // namespace ringcast
