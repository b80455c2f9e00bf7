// What a back end runs. Every operation of a schedule is lowered to a few of these.
#pragma once

#include <cstddef>
#include <optional>
#include <variant>
#include <vector>

#include "sim/kernels/call_plan.hpp"
#include "sim/schedule/operation.hpp"

namespace ringcast::runtime {

// A place in one of a program's blocks of memory, which get their addresses last.
struct Address {
  int block = -1;
  Bytes offset;

  friend Address operator+(Address address, Bytes more) {
    return {address.block, address.offset + more};
  }
};

class Addresses {
 public:
  explicit Addresses(std::vector<std::byte*> blocks = {}) : blocks_(std::move(blocks)) {}
  std::byte* operator()(Address address) const {
    return address.block < 0 ? nullptr : blocks_.at(address.block) + address.offset.value;
  }

 private:
  std::vector<std::byte*> blocks_;
};

// [rows][batch][heads][dim]. A line is one row of one sequence, and lines are `pitch` elements
// apart, so a tensor can be some of another's heads.
struct Tensor {
  Address address;
  DataType type = DataType::bf16;
  int batch = 1;
  int heads = 1;
  int dim = 1;
  Index pitch = Index{heads} * dim;

  [[nodiscard]] Index width() const { return Index{heads} * dim; }
  [[nodiscard]] Bytes row_bytes() const { return {batch * pitch * size_of(type)}; }
  [[nodiscard]] Tensor from_row(Index row) const {
    return {address + row_bytes() * row, type, batch, heads, dim, pitch};
  }
  [[nodiscard]] Tensor some_heads(int first, int count) const {
    return {address + Bytes{Index{first} * dim * size_of(type)}, type, batch, count, dim, pitch};
  }
};

struct RowSpan {
  Index from;
  Index to;
  Index count;
  friend bool operator==(const RowSpan&, const RowSpan&) = default;
};
using RowMap = std::vector<RowSpan>;

enum class Write : std::uint8_t {
  copy,
  add,
  add_repeated,  // A row of `to`, which is fp32, may be named more than once.
};

struct CopyRows {
  Tensor from;
  Tensor to;
  RowMap rows;
  Write write = Write::copy;
};

struct FillRows {
  Tensor to;
  RowMap rows;
  float value = 0;
};

// Standard normal values. Timings need them: a GPU draws less power, and runs faster, on zeros.
struct FillNoise {
  Address to;
  DataType type;
  Index count;
  std::uint32_t seed;
};

// As Permute.
struct PermuteHeads {
  Tensor whole;
  Tensor split;
  Index rows;
  int groups;
  bool join;
};

// As Merge, from the part's rows to the sum's.
struct MergeRows {
  Tensor part;
  Tensor part_lse;
  Tensor sum;
  Tensor sum_lse;
  RowMap rows;
};

// One fused kernel with its tensors. It writes the rows of its segments, and no others.
struct FusedAttention {
  Pass pass = Pass::forward;
  PlannedKernel plan;
  Tensor q, k, v, out, lse, dout, dq, dk, dv;
  Address workspace;
};

// The ranks of a group, as they meet on one stream. Each has a communicator of its own.
struct Channel {
  Stream stream = 0;
  Group group;
  friend auto operator<=>(const Channel&, const Channel&) = default;
};

struct Parcel {
  int member;
  Address address;
  Bytes size;
};

struct SendReceive {
  Channel channel;
  std::vector<Parcel> sends;
  std::vector<Parcel> receives;
};

// An all_gather, reduce_scatter or all_reduce.
struct GroupCall {
  Channel channel;
  CollectiveKind kind;
  DataType type;
  Address input;
  Address output;
  Bytes block;  // The smaller of the input and the output.
};

// All three matrices are stored by rows.
struct Gemm {
  Index rows;
  Index inner;
  Index columns;
  Address left;
  Address right;
  Address product;
  DataType type = DataType::bf16;
  bool transposed = false;  // `right` is stored as [columns][inner].
  bool adds = false;        // To what `product` holds.
};

// The driver's own copy, which ours are compared with.
struct PlainCopy {
  Address from;
  Address to;
  Bytes size;
};

// Holds whole SMs for a time, as a transfer does. With a size, they copy those bytes round and
// round meanwhile, and add what they copied to the 64-bit count at `copied`.
struct Occupy {
  int sms;
  Seconds time;
  PlainCopy copy;
  Address copied;
};

using Primitive = std::variant<CopyRows, FillRows, FillNoise, PermuteHeads, MergeRows,
                               FusedAttention, SendReceive, GroupCall, Gemm, PlainCopy, Occupy>;

}  // namespace ringcast::runtime
