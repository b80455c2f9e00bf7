// What the rows of tensors hold, as symbols. A row says nothing of its own token, so one symbol
// serves a whole run of tokens. All sequences of a batch are treated alike.
//
// An output, a log-sum-exp or a gradient is a sum of terms, one for each kernel call that went into
// it. A term names all the tokens on the call's other side, whether the mask allows them or not.
// The mask is applied only when a sum is judged, in coverage.hpp.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <variant>

#include "sim/schedule/operation.hpp"
#include "sim/schedule/verifier/place.hpp"

namespace ringcast::verifier {

using SumId = std::int32_t;
using RowId = std::int32_t;

inline constexpr SumId kEmptySum = 0;

struct Term {
  const TokenSet* tokens;  // The keys of an output or of dQ, and the queries of dK or dV.
  Range query_heads;       // For dK and dV, counted within the KV head's group.
  Place call;
};

// One head of one row.
struct Cell {
  enum class Kind : std::uint8_t { zero, minus_infinity, tensor, lse };

  Kind kind = Kind::zero;
  Role role = Role::q;  // Of a tensor.
  int head = 0;         // Of the unsharded problem.
  SumId sum = kEmptySum;

  [[nodiscard]] bool is(Role wanted) const { return kind == Kind::tensor && role == wanted; }
  [[nodiscard]] bool is_zero() const { return kind == Kind::zero; }
  [[nodiscard]] bool is_constant() const { return is_zero() || kind == Kind::minus_infinity; }
  friend auto operator<=>(const Cell&, const Cell&) = default;
};

// "head 3 of dk", or "zeros".
std::string describe(const Cell& cell);

struct Row {
  DataType type = DataType::bf16;
  int dim = 0;
  std::vector<Cell> cells;
  // If not empty, the row is of no use, and this says what it holds. That is no fault until it is
  // used, since padding travels and is summed too.
  std::string flaw;

  [[nodiscard]] int heads() const { return static_cast<int>(cells.size()); }
  friend auto operator<=>(const Row&, const Row&) = default;
};

// What went into a sum. Whatever went in more than twice is listed twice.
struct Addends {
  std::vector<Term> terms;
  std::vector<RowId> projected;  // Rows of dK or dV that went back through an Expand.
};

// Numbers each distinct row and sum.
class Values {
 public:
  RowId id_of(Row row);
  RowId flawed(std::string what) { return id_of({.flaw = std::move(what)}); }
  RowId filled(const View& view, Cell::Kind kind);
  // Of consecutive heads, from that of `first`.
  RowId heads_from(const View& view, Cell first);

  [[nodiscard]] const Row& operator[](RowId id) const { return *rows_[id].row; }
  [[nodiscard]] bool is_flawed(RowId id) const { return !rows_[id].row->flaw.empty(); }
  [[nodiscard]] bool is_zero(RowId id) const { return rows_[id].is_zero; }
  // Such a row belongs to no token.
  [[nodiscard]] bool is_constant(RowId id) const { return rows_[id].is_constant; }

  // Each gives a flawed row if the result has no meaning in attention.
  RowId converted(RowId id, DataType type);
  RowId added(RowId to, RowId from);  // In the type of `to`.
  RowId some_heads(RowId id, int first, int count);
  RowId among_zeros(RowId id, int first, int heads);

  SumId sum_of(Term term);
  SumId projection_of(RowId gradient);
  SumId plus(SumId a, SumId b);
  [[nodiscard]] Addends addends(SumId sum) const;

 private:
  struct Entry {
    const Row* row;
    bool is_zero;
    bool is_constant;
  };
  using Pair = std::pair<SumId, SumId>;
  using Node = std::variant<std::monostate, Term, RowId, Pair>;

  SumId append(Node node);
  RowId add_cells(const Row& to, const Row& from);

  std::map<Row, RowId> row_ids_;
  std::vector<Entry> rows_;
  std::map<std::pair<RowId, RowId>, RowId> added_;
  std::map<Pair, SumId> pairs_;
  std::deque<Node> sums_{std::monostate{}};
};

// Remembers the results of a function, since the runs of one tensor hold few distinct rows.
template <class Key, class Result = RowId>
class Memo {
 public:
  template <class Compute>
  Result at(const Key& key, Compute compute) {
    auto found = known_.find(key);
    if (found == known_.end()) found = known_.emplace(key, compute()).first;
    return found->second;
  }

 private:
  std::map<Key, Result> known_;
};

}  // namespace ringcast::verifier
