#include "sim/schedule/builder.hpp"

namespace ringcast {
namespace {

void place(View& view, BufferId buffer, Bytes& offset) {
  view.buffer = buffer;
  view.offset = offset;
  offset += view.bytes();
}

}  // namespace

void Builder::end_phase() {
  issued_ = {};
  current_ = 0;
  follows_transfer_ = false;
}

void Builder::wait(Ticket ticket) {
  if (ticket.count > 0 && ticket.stream != current_) launch(Wait{}, current_, ticket);
}

BufferId Builder::new_buffer(Bytes size) {
  if (unused_.empty()) {
    unused_.push_back(static_cast<BufferId>(sizes_.size()));
    sizes_.emplace_back();
  }
  const BufferId buffer = unused_.back();
  unused_.pop_back();
  sizes_[buffer] = size;
  host(Allocate{buffer, size});
  return buffer;
}

[[gnu::flatten]] View Builder::allocate(View view) {
  view.buffer = new_buffer(view.bytes());
  view.offset = {};
  return view;
}

[[gnu::flatten]] Kv Builder::allocate(Kv kv) {
  const BufferId buffer = new_buffer(kv.k.bytes() + kv.v.bytes());
  Bytes offset;
  place(kv.k, buffer, offset);
  place(kv.v, buffer, offset);
  return kv;
}

Partial Builder::allocate(const Partial& partial) {
  return {allocate(partial.out), allocate(partial.lse)};
}

std::array<Kv, 2> Builder::allocate(const Kv& first, const Kv& second) {
  const BufferId buffer =
      new_buffer(first.k.bytes() + first.v.bytes() + second.k.bytes() + second.v.bytes());
  std::array<Kv, 2> both{first, second};
  Bytes offset;
  for (Kv& kv : both) {
    place(kv.k, buffer, offset);
    place(kv.v, buffer, offset);
  }
  return both;
}

[[gnu::flatten]] void Builder::release(const View& view) {
  host(Release{view.buffer, sizes_[view.buffer]});
  unused_.push_back(view.buffer);
}

void Builder::release(const Kv& kv) {
  release(kv.k);
  if (kv.v.buffer != kv.k.buffer) release(kv.v);
}

void Builder::release(const Partial& partial) {
  release(partial.out);
  release(partial.lse);
}

void Builder::copy(const Kv& from, const Kv& to, const TokenSet& tokens) {
  copy(from.k, to.k, tokens);
  copy(from.v, to.v, tokens);
}

void Builder::add(const Kv& from, const Kv& to, const TokenSet& tokens) {
  add(from.k, to.k, tokens);
  add(from.v, to.v, tokens);
}

void Builder::copy(const Partial& from, const Partial& to, const TokenSet& tokens) {
  copy(from.out, to.out, tokens);
  copy(from.lse, to.lse, tokens);
}

void Builder::zero(const Kv& kv) {
  zero(kv.k);
  zero(kv.v);
}

void Builder::zero(const Partial& partial) {
  zero(partial.out);
  launch_copy(Fill{partial.lse, true}, true);
}

View Builder::copied(const View& from, const View& like) {
  const View to = allocate(like);
  copy(from, to, *to.layout);
  return to;
}

Kv Builder::copied(const Kv& from, const Kv& like) {
  const Kv to = allocate(like);
  copy(from, to, *to.k.layout);
  return to;
}

[[gnu::flatten]] Ticket Builder::exchange(Stream stream, Group ranks, bool paired) {
  if (sends_.empty() && receives_.empty()) return {};
  const Exchange exchange{
      {ranks, paired ? SendMode::paired : SendMode::grouped, channel_efficiency_}, {}, {}};
  // Ungrouped calls to one peer share its stream, so they run in turn: the lower rank sends first.
  if (paired && !sends_.empty() && !receives_.empty() && sends_[0].peer == receives_[0].peer) {
    const bool sends_first = rank_ < sends_[0].peer;
    post_messages(stream, exchange, sends_first, !sends_first);
  }
  return post_messages(stream, exchange, true, true);
}

Ticket Builder::all_to_all(Stream stream, Group ranks, bool native) {
  const Communicator communicator{ranks, native ? SendMode::native : SendMode::grouped,
                                  channel_efficiency_};
  return post_messages(stream, {communicator, {}, {}, true}, true, true);
}

Ticket Builder::post_messages(Stream stream, Exchange exchange, bool sends, bool receives) {
  const auto take = [&](std::vector<Message>& pending, bool wanted) {
    const Index begin = std::ssize(section_->messages);
    if (wanted) {
      for (const Message& message : pending) section_->messages.push_back(message);
      pending.clear();
    }
    return Range{begin, std::ssize(section_->messages)};
  };
  exchange.sends = take(sends_, sends);
  exchange.receives = take(receives_, receives);
  const Ticket ticket = launch(exchange, stream, ticket_of(current_));
  // An ungrouped send and receive are two calls.
  if (exchange.communicator.sends == SendMode::paired) section_->operations.back().launches = 2;
  return ticket;
}

Ticket Builder::post(Stream stream, CollectiveKind kind, DataType type, Group ranks, Region input,
                     Region output) {
  return launch(
      Collective{kind, type, {ranks, SendMode::grouped, channel_efficiency_}, input, output},
      stream, ticket_of(current_));
}

}  // namespace ringcast
