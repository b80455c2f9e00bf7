// Says which tokens of the whole sequence are in which rows of a tensor.
#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "sim/workload/slice.hpp"

namespace ringcast {

// Tokens first, first + stride, ... of the whole sequence, held in consecutive rows from `row`.
struct Run {
  Index first = 0;
  Index count = 0;
  Index stride = 1;
  Index row = 0;

  [[nodiscard]] Index last() const { return first + (count - 1) * stride; }
  [[nodiscard]] Range rows() const { return {row, row + count}; }
  [[nodiscard]] Run within(Range tokens) const;
  friend bool operator==(const Run&, const Run&) = default;
};

using Runs = std::vector<Run>;

// Which tokens a tensor's rows hold. Rows that hold none are padding: they travel and take memory,
// but nothing attends to them. Simulation needs only the size, so the runs are listed on demand.
class TokenSet {
 public:
  TokenSet(Index rows, std::function<Runs()> list) : rows_(rows), list_(std::move(list)) {}
  TokenSet(Index rows, Runs runs) : TokenSet(rows, [runs = std::move(runs)] { return runs; }) {}
  explicit TokenSet(Range tokens) : TokenSet(tokens.size(), {{tokens.begin, tokens.size()}}) {}

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Runs runs() const { return list_(); }

 private:
  Index rows_;
  std::function<Runs()> list_;
};

Index count_tokens(std::span<const Run> runs);

// Adds tokens in the rows after the last run, joining the two where they continue each other.
void append_run(Runs& runs, Run run);

// Lays the tokens out in consecutive rows, from row 0.
Runs runs_of(std::span<const Range> tokens);

// The runs in `rows`, renumbered from row 0.
Runs runs_in_rows(std::span<const Run> runs, Range rows);

// The runs of `tokens`, in their order, with the rows in which `layout` holds them.
Runs locate(const TokenSet& tokens, const TokenSet& layout);

// Floor division, for numerators of either sign.
constexpr Index floor_div(Index a, Index b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace ringcast
