#pragma once

#include <array>
#include <vector>

#include "sim/schedule/operation.hpp"

namespace ringcast {

// Writes one rank's operations, the way a PyTorch program issues them: kernels go to the current
// stream, and a transfer goes to its own stream behind all that the current one holds.
class Builder {
 public:
  explicit Builder(int rank) : rank_(rank) {}

  [[nodiscard]] int rank() const { return rank_; }

  void write_to(Step& step) { step_ = &step; }
  [[nodiscard]] Step& step() const { return *step_; }
  void end_pass();

  void use_stream(Stream stream) { current_ = stream; }
  // Marks the copies and merges that follow as fused, or stops doing so.
  void fuse(bool fused) { fused_ = fused; }
  [[nodiscard]] Ticket ticket_of(Stream stream) const { return {stream, issued_.at(stream)}; }
  void wait(Ticket ticket);

  // Each gives the tensors a new buffer; those of one call lie one after another in it.
  View allocate(View view);
  Kv allocate(Kv kv);
  Partial allocate(const Partial& partial);
  std::array<Kv, 2> allocate(const Kv& first, const Kv& second);
  void release(const View& view);
  void release(const Kv& kv);
  void release(const Partial& partial);

  template <class Kind>
  void host(const Kind& action) {
    step_->operations.emplace_back(Stream{0}, Ticket{}, action);
  }
  template <class Kind>
  Ticket launch(const Kind& action, Stream stream, Ticket after) {
    step_->operations.emplace_back(stream, after, action).fused = fused_;
    return {stream, ++issued_.at(stream)};
  }
  template <class Kind>
  void launch(const Kind& action) {
    launch(action, current_, {});
  }

  void copy(const View& from, const View& to, const TokenSet& tokens) {
    launch(Move{from, to, &tokens, false});
  }
  void add(const View& from, const View& to, const TokenSet& tokens) {
    launch(Move{from, to, &tokens, true});
  }
  void zero(const View& view) { launch(Fill{view, false}); }
  void copy(const Kv& from, const Kv& to, const TokenSet& tokens);
  void add(const Kv& from, const Kv& to, const TokenSet& tokens);
  void copy(const Partial& from, const Partial& to, const TokenSet& tokens);
  void zero(const Kv& kv);
  void zero(const Partial& partial);  // Attention over no keys.

  // A new tensor of the form `like`, with the rows that it names copied from `from`.
  View copied(const View& from, const View& like);
  Kv copied(const Kv& from, const Kv& like);

  // Messages gather until `exchange` posts them; with none, it posts nothing.
  void send(int peer, Region region) { sends_.push_back({peer, region}); }
  void receive(int peer, Region region) { receives_.push_back({peer, region}); }
  Ticket exchange(Stream stream, Group communicator, bool paired = false);
  // Posts them, or none, as one all-to-all of unequal parts.
  Ticket all_to_all(Stream stream, Group communicator, bool native);
  Ticket post(Stream stream, const Collective& collective);

 private:
  BufferId new_buffer(Bytes size);
  Ticket post_messages(Stream stream, Exchange exchange, bool sends, bool receives);

  int rank_;
  Step* step_ = nullptr;
  Stream current_ = 0;
  bool fused_ = false;
  std::array<std::uint32_t, kStreams> issued_{};
  std::vector<Bytes> sizes_;
  std::vector<BufferId> unused_;
  std::vector<Message> sends_;
  std::vector<Message> receives_;
};

}  // namespace ringcast
