#pragma once

#include "sim/schedule/verifier/memory.hpp"
#include "sim/schedule/verifier/token_lists.hpp"

namespace ringcast::verifier {

// A view as an operation uses it, with the name of its field for messages.
struct Operand {
  std::string_view name;
  const View& view;
  const TokenSet& tokens;
};

// One operation's way into its rank's memory. A refusal says what an operand holds, and which
// operation put that there.
class Operands {
 public:
  Operands(Place place, const Declarations& declarations, Values& values, TokenLists& lists,
           Memory& memory)
      : place_(place),
        declarations_(declarations),
        values_(values),
        lists_(lists),
        memory_(memory) {}

  [[nodiscard]] Place place() const { return place_; }
  [[nodiscard]] Values& values() const { return values_; }
  [[nodiscard]] Memory& memory() const { return memory_; }
  [[nodiscard]] const Runs& rows_of(const Operand& operand) const {
    return lists_.in(operand.tokens, *operand.view.layout);
  }

  // Refuses flawed rows.
  [[nodiscard]] Stretches read(const Operand& operand) const;
  // Also refuses rows that hold other tokens than the layout says.
  [[nodiscard]] Stretches read_own_tokens(const Operand& operand) const;
  // The heads that an input holds, which must be the same in all its rows. None if it has no rows.
  [[nodiscard]] std::vector<int> read_input(const Operand& operand, Role role) const;

  void write(const Operand& operand, RowId row) const {
    write(operand.view, stretches_of(rows_of(operand), row));
  }
  void write(const View& view, const Stretches& stretches) const {
    memory_.write(view, stretches, place_);
  }

  // `cell` must be this head of this tensor, or the sum of no terms.
  void require_sum(const Operand& operand, const Stretch& stretch, const Cell& cell,
                   Cell wanted) const;
  // The same for all cells, whose heads must follow that of `first`.
  void require_sums(const Operand& operand, const Stretch& stretch, Cell first) const;
  [[noreturn]] void refuse(const Operand& operand, const Stretch& stretch, std::string_view held,
                           std::string_view rule = "") const;

 private:
  Place place_;
  const Declarations& declarations_;
  Values& values_;
  TokenLists& lists_;
  Memory& memory_;
};

}  // namespace ringcast::verifier
