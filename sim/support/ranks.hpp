#pragma once

#include <compare>
#include <cstdint>

// What schedules and the engine both say about ranks and their streams.
namespace ringcast {

// The ranks first, first + stride, ...
struct Group {
  int first = 0;
  int stride = 1;
  int size = 1;

  [[nodiscard]] int rank(int index) const { return first + index * stride; }
  [[nodiscard]] int last() const { return rank(size - 1); }
  [[nodiscard]] int index_of(int member) const { return (member - first) / stride; }
  [[nodiscard]] bool contains(int other) const {
    return other >= first && other <= last() && (other - first) % stride == 0;
  }
  // The members whose indices here form `indices`.
  [[nodiscard]] Group subgroup(Group indices) const {
    return {rank(indices.first), stride * indices.stride, indices.size};
  }
  friend auto operator<=>(const Group&, const Group&) = default;
};

// The index of a stream among those that a schedule declares, of which there may be kStreams.
using Stream = std::uint8_t;
inline constexpr Stream kStreams = 16;

// Reached once the first `count` operations of the phase on `stream` have finished.
struct Ticket {
  Stream stream = 0;
  std::uint32_t count = 0;
};

}  // namespace ringcast
