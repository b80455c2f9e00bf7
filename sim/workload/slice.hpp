// A slice, the piece that masks are made of: a rectangle of query-key pairs, cut by a diagonal
// band.
#pragma once

#include <algorithm>
#include <cstdint>

namespace ringcast {

using Index = std::int64_t;

struct Range {
  Index begin = 0;
  Index end = 0;

  [[nodiscard]] Index size() const { return std::max<Index>(0, end - begin); }
  [[nodiscard]] bool empty() const { return end <= begin; }
  [[nodiscard]] bool contains(Index index) const { return begin <= index && index < end; }
  [[nodiscard]] Range within(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  friend bool operator==(const Range&, const Range&) = default;
};

inline constexpr Index kUnbounded = Index{1} << 40;

// The pairs (i, j) with i in `queries`, j in `keys` and lowest <= j - i <= highest.
struct Slice {
  Range queries;
  Range keys;
  Index lowest = -kUnbounded;
  Index highest = kUnbounded;

  // Whether the band cuts a corner off the rectangle: early keys from late queries, or late keys
  // from early queries, as a causal mask does.
  [[nodiscard]] bool cuts_early_keys() const { return lowest > keys.begin - (queries.end - 1); }
  [[nodiscard]] bool cuts_late_keys() const { return highest < keys.end - 1 - queries.begin; }
  [[nodiscard]] bool is_rectangle() const { return !cuts_early_keys() && !cuts_late_keys(); }
  [[nodiscard]] bool is_one_pair() const { return queries.size() == 1 && keys.size() == 1; }
  // A square with its lower triangle, as one document has under a causal mask.
  [[nodiscard]] bool is_triangle() const {
    return queries.size() == keys.size() && highest == keys.begin - queries.begin &&
           !cuts_early_keys();
  }

  // The keys that any of `rows` sees.
  [[nodiscard]] Range keys_of(Range rows) const {
    return keys.within({rows.begin + lowest, rows.end + highest});
  }

  [[nodiscard]] Slice transposed() const { return {keys, queries, -highest, -lowest}; }

  // Returns the same pairs, with bounds that leave no empty row, column or diagonal. If there are
  // no pairs, the result's `queries` is empty.
  [[nodiscard]] Slice tightened() const;

  [[nodiscard]] std::int64_t pairs() const;

  friend bool operator==(const Slice&, const Slice&) = default;
};

}  // namespace ringcast
