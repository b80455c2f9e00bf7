// The operations of a rank's program. The simulator prices them and the runtime executes them;
// neither knows which strategy wrote them.
#pragma once

#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "sim/support/ranks.hpp"
#include "sim/support/units.hpp"
#include "sim/workload/kernels.hpp"
#include "sim/workload/tokens.hpp"
#include "sim/workload/work.hpp"

namespace ringcast {

// Names a buffer of one rank from its Allocate to its Release; afterwards the number is reused.
using BufferId = std::int32_t;

struct Region {
  BufferId buffer = -1;
  Bytes offset;
  Bytes size;
};

// A dense tensor [rows][batch][heads][dim] in a buffer. A log-sum-exp has dim 1 and is fp32.
struct View {
  const TokenSet* layout = nullptr;  // The token of each row.
  Bytes offset;
  BufferId buffer = -1;
  std::int32_t batch = 1;
  std::int16_t heads = 0;
  std::int16_t dim = 0;
  DataType type = DataType::bf16;

  [[nodiscard]] Bytes row_bytes() const {
    return {std::int64_t{batch} * heads * dim * size_of(type)};
  }
  [[nodiscard]] Bytes bytes() const { return row_bytes() * layout->rows(); }
  [[nodiscard]] Region region() const { return {buffer, offset, bytes()}; }

  // The rows from `first_row` on, which hold `tokens`.
  [[nodiscard]] View rows_from(Index first_row, const TokenSet& tokens) const {
    return {&tokens, offset + row_bytes() * first_row, buffer, batch, heads, dim, type};
  }
  // The same kind of tensor over other tokens, or in another type; not yet in any buffer.
  [[nodiscard]] View over(const TokenSet& tokens) const {
    return {&tokens, {}, -1, batch, heads, dim, type};
  }
  [[nodiscard]] View as(DataType other) const { return {layout, {}, -1, batch, heads, dim, other}; }
};

struct Kv {
  View k;
  View v;

  [[nodiscard]] Kv over(const TokenSet& tokens) const { return {k.over(tokens), v.over(tokens)}; }
  [[nodiscard]] Kv as(DataType type) const { return {k.as(type), v.as(type)}; }
};

// Attention over some of the keys: the normalised output, and the log-sum-exp that weighs it.
struct Partial {
  View out;
  View lse;
};

// Allocate, Release and Bind act on the host in program order, and take no place on a stream.
struct Allocate {
  BufferId buffer;
  Bytes size;
};

// Operations issued earlier may still be using the buffer.
struct Release {
  BufferId buffer;
  Bytes size;
};

enum class Role : std::uint8_t { q, k, v, dout, out, dq, dk, dv };
constexpr auto names_of(Role /*tag*/) {
  return name_list("q", "k", "v", "dout", "out", "dq", "dk", "dv");
}
constexpr bool is_input(Role role) { return role <= Role::dout; }

// Ties a view to the unsharded problem. An input is filled before the pass starts, and an output
// is read when it has ended. Ranks that bind the same gradient hold parts of a sum.
struct Bind {
  Role role;
  View view;
  int first_head;
};

// Holds its stream until the operation's ticket is reached.
struct Wait {};

// The mask between `queries` and `keys`, scaled by 1 / sqrt(head_dim). The views may hold more
// tokens than those; their other rows are left alone. Query-side views share one layout, and so
// do key-side views.
struct AttentionCall {
  View q;
  Kv kv;
  const TokenSet* queries;
  const TokenSet* keys;
  const Work* work;
  int first_kv_head;  // Of the unsharded problem, which selects the block maps.
};

// A query that sees no key gets an output of 0 and a log-sum-exp of minus infinity.
struct Attention {
  AttentionCall call;
  Partial result;
};

// `final` is the result over all keys. Overwrites the gradients, with 0 where no pair is allowed.
struct AttentionBackward {
  AttentionCall call;
  Partial final;
  View dout;
  View dq;
  Kv dkv;
};

// Copies or adds the rows of `tokens`, wherever each view holds them, converting the type. A token
// may be there several times if `tokens` is the layout of one of the views.
struct Move {
  View from;
  View to;
  const TokenSet* tokens;
  bool add;
};

// Sets a whole view to 0, or to minus infinity.
struct Fill {
  View view;
  bool minus_infinity;
};

// Between `whole` [rows][batch][H][dim] and `split` [groups][rows][batch][h][dim], padding rows
// too. Group g holds h = split.heads heads from g * H / groups, so with fewer heads than groups a
// head is repeated on the way in, and its copies are summed when joining.
struct Permute {
  View whole;
  View split;
  int groups;
  bool join;
};

// Makes `sum` the attention over its own keys and those of `part`, on the rows of `tokens`.
struct Merge {
  Partial sum;
  Partial part;
  const TokenSet* tokens;
};

struct Message {
  int peer;
  Region region;
};

// Sends and receives that start together and finish as a whole. Messages between two ranks match
// in order, on the stream of the same number.
struct Exchange {
  Group communicator;
  bool paired;  // Each peer has a two-rank communicator, as PyTorch's ungrouped calls do.
  Range sends;  // In the step's messages.
  Range receives;
  bool native = false;      // Moved by the library's own kernel, free of NCCL's channel limits.
  bool all_to_all = false;  // Every member of the communicator posts it, even with no message.
};

enum class CollectiveKind : std::uint8_t {
  sendrecv,  // To the next member, from the previous one.
  alltoall,
  all_gather,
  reduce_scatter,
  all_reduce,
};
constexpr auto names_of(CollectiveKind /*tag*/) {
  return name_list("sendrecv", "alltoall", "all_gather", "reduce_scatter", "all_reduce");
}

// As in NCCL, with blocks in the members' order. An all_reduce of no bytes is a barrier.
struct Collective {
  CollectiveKind kind;
  DataType type;
  Group communicator;
  Region input;
  Region output;
};

// A matrix product that a benchmark times along with attention. It feeds no result.
struct Matmul {
  Index rows;
  Index inner;
  Index columns;
};

using Action = std::variant<Allocate, Release, Bind, Wait, Attention, AttentionBackward, Move, Fill,
                            Permute, Merge, Exchange, Collective, Matmul>;

struct Operation {
  template <class Kind>
  Operation(Stream stream, Ticket after, const Kind& action)
      : stream(stream), after(after), action(action) {}

  Stream stream;
  bool fused = false;  // The library does it inside a neighbouring kernel, so it takes no time.
  Ticket after;        // Besides the stream's own earlier operations.
  Action action;

  [[nodiscard]] bool is_transfer() const {
    return std::holds_alternative<Exchange>(action) || std::holds_alternative<Collective>(action);
  }
  [[nodiscard]] bool is_on_stream() const {
    return !std::holds_alternative<Allocate>(action) && !std::holds_alternative<Release>(action) &&
           !std::holds_alternative<Bind>(action);
  }
};

// A few consecutive operations of one rank.
struct Step {
  std::vector<Operation> operations;
  std::vector<Message> messages;

  [[nodiscard]] std::span<const Message> messages_in(Range range) const {
    return std::span(messages).subspan(range.begin, range.size());
  }
};

}  // namespace ringcast
