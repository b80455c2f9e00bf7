#include "sim/strategy/gradient_chain.hpp"

namespace ringcast {

GradientChain::GradientChain(Builder& builder, const Habits& habits, const RingOrder& order,
                             const Kv& own)
    : builder_(builder), habits_(habits), order_(order), form_(own), home_(builder, own) {}

bool GradientChain::carries(int member, int block) const {
  // An owner's own part has no reason to travel.
  return !habits_.skips_needless || (member != block && order_.visits(member, block));
}

DataType GradientChain::wire_type(int step) const {
  const bool wide =
      habits_.gradient_wire == GradientWire::fp32 ||
      (habits_.gradient_wire == GradientWire::fp32_in_first_window && step < order_.window());
  return wide ? DataType::fp32 : form_.k.type;
}

void GradientChain::advance(int step, const std::optional<Kv>& part, const TokenSet* keys) {
  const int block = order_.block_at(step);
  std::optional<Kv> carried = collect();
  if (carries(order_.self(), block)) {
    GradientSum<Kv> sum(builder_, form_.over(order_.tokens(block)).as(wire_type(step)), carried);
    if (part) sum.add(*part, *keys);
    carried = sum.finish(wire_type(step));
  } else if (part) {
    home_.add(*part, *keys);
  }

  const int window = order_.window();
  const bool ends_window = (step + 1) % window == 0;
  if (!ends_window || habits_.gradient_route != GradientRoute::through_window) {
    hop(step, step + 1, carried, ends_window && window < order_.steps());
    return;
  }
  const int first_step = step + 1 - window;
  if (window > 1) {
    hop(step, first_step, carried, false);
    carried = collect();
  }
  carried = GradientSum<Kv>(builder_, *carried, carried).finish(wire_type(step + 1));
  hop(first_step, step + 1, carried, true);
}

std::optional<Kv> GradientChain::collect() {
  builder_.wait(std::exchange(ticket_, {}));
  if (sent_) builder_.release(*sent_);
  if (homecoming_) home_.add(*homecoming_, *form_.k.layout);
  sent_ = homecoming_ = std::nullopt;
  return std::exchange(arriving_, std::nullopt);
}

void GradientChain::hop(int from_step, int to_step, const std::optional<Kv>& carried, bool outer) {
  const int self = order_.self();
  const auto goes_on = [&](int block) {
    return to_step < order_.steps() && carries(order_.holder(block, to_step), block);
  };
  const bool closed_window = outer && habits_.gradient_route == GradientRoute::through_window;
  const Kv form = form_.as(wire_type(closed_window ? to_step : from_step));

  if (carried) {
    const int block = order_.block_at(from_step);
    const int next = goes_on(block) ? order_.holder(block, to_step) : block;
    (next == self ? homecoming_ : sent_) = carried;
    if (next != self) order_.send(builder_, next, *carried);
  }
  if (to_step < order_.steps()) {
    const int block = order_.block_at(to_step);
    const int source = order_.holder(block, from_step);
    if (carries(self, block) && carries(source, block)) {
      arriving_ = order_.receive(builder_, source, form, block);
    }
  }
  const int holder = order_.holder(self, from_step);
  if (holder != self && carries(holder, self) && !goes_on(self)) {
    homecoming_ = order_.receive(builder_, holder, form, self);
  }

  // A direct hop between windows changes the place in the window too, so it needs the whole ring.
  const Group communicator = !outer          ? order_.inner_group()
                             : closed_window ? order_.outer_group()
                                             : order_.group();
  const Stream own_stream = outer ? kOuterGradientStream : kInnerGradientStream;
  const Stream kv_stream = outer ? kOuterKvStream : kInnerKvStream;
  ticket_ = builder_.exchange(habits_.one_communicator ? kv_stream : own_stream, communicator,
                              habits_.paired);
}

Kv GradientChain::finish() {
  collect();
  return home_.finish(form_.k.type);
}

}  // namespace ringcast
