#include "sim/schedule/verifier/values.hpp"

#include <unordered_map>

namespace ringcast::verifier {

std::string describe(const Cell& cell) {
  if (cell.is_constant()) return cell.is_zero() ? "zeros" : "minus infinity";
  return fmt::format("head {} of {}", cell.head,
                     cell.kind == Cell::Kind::lse ? "lse" : name_of(cell.role));
}

RowId Values::id_of(Row row) {
  const auto [entry, is_new] = row_ids_.try_emplace(std::move(row), std::ssize(rows_));
  if (is_new) {
    const Row& kept = entry->first;
    rows_.push_back({&kept, kept.flaw.empty() && std::ranges::all_of(kept.cells, &Cell::is_zero),
                     kept.flaw.empty() && std::ranges::all_of(kept.cells, &Cell::is_constant)});
  }
  return entry->second;
}

RowId Values::filled(const View& view, Cell::Kind kind) {
  return id_of({view.type, view.dim, std::vector<Cell>(view.heads, {kind})});
}

RowId Values::heads_from(const View& view, Cell first) {
  Row row{view.type, view.dim};
  for (; row.heads() < view.heads; ++first.head) row.cells.push_back(first);
  return id_of(std::move(row));
}

RowId Values::converted(RowId id, DataType type) {
  if (is_flawed(id) || (*this)[id].type == type) return id;
  Row row = (*this)[id];
  if (std::ranges::count(row.cells, Cell::Kind::lse, &Cell::kind) > 0) {
    return flawed("an lse that was rounded to 16 bits");
  }
  row.type = type;
  return id_of(std::move(row));
}

RowId Values::added(RowId to, RowId from) {
  if (is_flawed(to) || is_zero(from)) return to;
  if (is_flawed(from)) return from;
  if (is_zero(to)) return converted(from, (*this)[to].type);
  const auto [entry, is_new] = added_.try_emplace({to, from});
  if (is_new) entry->second = add_cells((*this)[to], (*this)[from]);
  return entry->second;
}

RowId Values::add_cells(const Row& to, const Row& from) {
  if (to.dim != from.dim || to.heads() != from.heads()) {
    return flawed("the sum of tensors of different shapes");
  }
  Row row = to;
  for (int head = 0; head < row.heads(); ++head) {
    Cell& cell = row.cells[head];
    const Cell& other = from.cells[head];
    if (other.is_zero()) continue;
    if (cell.is_zero()) {
      cell = other;
    } else if (cell.is(other.role) && other.is(cell.role) && cell.head == other.head &&
               is_gradient(cell.role)) {
      cell.sum = plus(cell.sum, other.sum);
    } else {
      return flawed(fmt::format("the sum of {} and {}", describe(cell), describe(other)));
    }
  }
  return id_of(std::move(row));
}

RowId Values::some_heads(RowId id, int first, int count) {
  if (is_flawed(id)) return id;
  const Row& row = (*this)[id];
  return id_of({row.type, row.dim, {row.cells.begin() + first, row.cells.begin() + first + count}});
}

RowId Values::among_zeros(RowId id, int first, int heads) {
  if (is_flawed(id)) return id;
  const Row& row = (*this)[id];
  Row wide{row.type, row.dim, std::vector<Cell>(heads)};
  std::ranges::copy(row.cells, wide.cells.begin() + first);
  return id_of(std::move(wide));
}

SumId Values::append(Node node) {
  sums_.push_back(node);
  return static_cast<SumId>(sums_.size() - 1);
}

SumId Values::sum_of(Term term) { return append(term); }
SumId Values::projection_of(RowId gradient) { return append(gradient); }

SumId Values::plus(SumId a, SumId b) {
  if (a == kEmptySum || b == kEmptySum) return std::max(a, b);
  const auto [entry, is_new] = pairs_.try_emplace({std::min(a, b), std::max(a, b)});
  if (is_new) entry->second = append(entry->first);
  return entry->second;
}

Addends Values::addends(SumId sum) const {
  Addends found;
  std::unordered_map<SumId, int> visits;
  for (std::vector<SumId> pending{sum}; !pending.empty();) {
    const SumId id = pending.back();
    pending.pop_back();
    // A sum that is added to itself again and again would otherwise double the work each time.
    if (++visits[id] > 2) continue;
    const Node& node = sums_[id];
    if (const auto* term = std::get_if<Term>(&node)) found.terms.push_back(*term);
    if (const auto* row = std::get_if<RowId>(&node)) found.projected.push_back(*row);
    if (const auto* pair = std::get_if<Pair>(&node)) {
      pending.insert(pending.end(), {pair->second, pair->first});
    }
  }
  return found;
}

}  // namespace ringcast::verifier
