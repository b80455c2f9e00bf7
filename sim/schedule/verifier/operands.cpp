#include "sim/schedule/verifier/operands.hpp"

namespace ringcast::verifier {

Stretches Operands::read(const Operand& operand) const {
  Stretches stretches = memory_.read(operand.view, rows_of(operand));
  for (const Stretch& stretch : stretches) {
    if (values_.is_flawed(stretch.row)) refuse(operand, stretch, values_[stretch.row].flaw);
  }
  return stretches;
}

Stretches Operands::read_own_tokens(const Operand& operand) const {
  Stretches stretches = read(operand);
  for (const Stretch& stretch : stretches) {
    const auto wrong = stretch.departure_from(stretch.at.first, stretch.at.stride);
    if (!wrong || values_.is_constant(stretch.row)) continue;
    const Stretch row = stretch.part(*wrong, 1);
    refuse(operand, row, fmt::format("token {}", row.token));
  }
  return stretches;
}

std::vector<int> Operands::read_input(const Operand& operand, Role role) const {
  const Stretches stretches = read_own_tokens(operand);
  std::vector<int> heads;
  for (const Stretch& stretch : stretches) {
    if (!heads.empty() && stretch.row == stretches.front().row) continue;
    for (const Cell& cell : values_[stretch.row].cells) {
      if (!cell.is(role)) {
        refuse(operand, stretch, describe(cell), fmt::format("must hold {}", name_of(role)));
      }
      heads.push_back(cell.head);
    }
    if (&stretch != stretches.data()) refuse(operand, stretch, "other heads than its first row");
  }
  return heads;
}

void Operands::require_sum(const Operand& operand, const Stretch& stretch, const Cell& cell,
                           Cell wanted) const {
  wanted.sum = cell.sum;
  const bool is_lse = wanted.kind == Cell::Kind::lse;
  if (cell == wanted || cell.kind == (is_lse ? Cell::Kind::minus_infinity : Cell::Kind::zero)) {
    return;
  }
  refuse(operand, stretch, describe(cell), "must hold " + describe(wanted));
}

void Operands::require_sums(const Operand& operand, const Stretch& stretch, Cell first) const {
  for (const Cell& cell : values_[stretch.row].cells) {
    require_sum(operand, stretch, cell, first);
    ++first.head;
  }
}

void Operands::refuse(const Operand& operand, const Stretch& stretch, std::string_view held,
                      std::string_view rule) const {
  throw InputError("{} (buffer {}), in the row of token {}, holds {} (from {}){}{}", operand.name,
                   operand.view.buffer, stretch.at.first, held,
                   describe(stretch.writer, declarations_), rule.empty() ? "" : ", and ", rule);
}

}  // namespace ringcast::verifier
