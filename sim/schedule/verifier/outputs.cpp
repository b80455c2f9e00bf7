#include "sim/schedule/verifier/outputs.hpp"

#include "sim/schedule/verifier/stripes.hpp"

namespace ringcast::verifier {
namespace {

// The symbol of each range of positions, by where the range starts.
class WholeOutput {
 public:
  WholeOutput(Index positions, RowId zeros) : rows_{{0, zeros}, {positions, zeros}} {}

  // Gives a flawed sum if there is one.
  std::optional<RowId> add(Range positions, RowId row, Values& values) {
    const auto end = cut_at(positions.end);
    for (auto entry = cut_at(positions.begin); entry != end; ++entry) {
      entry->second = values.added(entry->second, row);
      if (values.is_flawed(entry->second)) return entry->second;
    }
    return std::nullopt;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (auto entry = rows_.begin(), next = std::next(entry); next != rows_.end(); entry = next++) {
      visit(Range{entry->first, next->first}, entry->second);
    }
  }

 private:
  std::map<Index, RowId>::iterator cut_at(Index position) {
    const auto holder = std::prev(rows_.upper_bound(position));
    return rows_.try_emplace(holder, position, holder->second);
  }

  std::map<Index, RowId> rows_;
};

[[noreturn]] void refuse_output(Role role, std::span<const BoundOutput> parts,
                                const Shortfall& shortfall, const Declarations& declarations) {
  const std::string cell =
      fmt::format("token {}, head {} of {}", shortfall.token, shortfall.head, name_of(role));
  for (const BoundOutput& part : parts) {
    for (const Stretch& stretch : part.stretches) {
      if (!part.heads.contains(shortfall.head) ||
          stretch.at.within({shortfall.token, shortfall.token + 1}).count == 0) {
        continue;
      }
      throw InputError("{}: {}, last written by {}, {}", describe(part.place, declarations), cell,
                       describe(stretch.writer, declarations), shortfall.text);
    }
  }
  throw InputError("no rank binds {}", cell);
}

}  // namespace

void check_output(Role role, std::span<const BoundOutput> parts, const View& whole, Index tokens,
                  const Declarations& declarations, Values& values, Coverage& coverage) {
  Stripes stripes(tokens);
  for (const BoundOutput& part : parts) {
    at_operation(part.place, declarations, [&] {
      for (const Stretch& stretch : part.stretches) stripes.admit(stretch.at);
    });
  }
  WholeOutput sum(stripes.positions(), values.filled(whole, Cell::Kind::zero));
  for (const BoundOutput& part : parts) {
    Memo<RowId> widened;
    for (const Stretch& stretch : part.stretches) {
      const RowId row = widened.at(stretch.row, [&] {
        return values.converted(
            values.among_zeros(stretch.row, static_cast<int>(part.heads.begin), whole.heads),
            whole.type);
      });
      stripes.for_each_range(stretch.at, [&](Range positions) {
        const std::optional<RowId> flawed = sum.add(positions, row, values);
        if (!flawed) return;
        throw InputError("{}: binds rows of {} that are already bound, which would give {}",
                         describe(part.place, declarations), name_of(role), values[*flawed].flaw);
      });
    }
  }
  Memo<RowId> with_heads;
  sum.for_each([&](Range positions, RowId row) {
    const RowId named = with_heads.at(row, [&] {
      Row all = values[row];
      for (int head = 0; head < all.heads(); ++head) all.cells[head].head = head;
      return values.id_of(std::move(all));
    });
    stripes.for_each_run(positions, [&](const Run& run) {
      const std::optional<Shortfall> shortfall = coverage.judge(role, named, run);
      if (shortfall) refuse_output(role, parts, *shortfall, declarations);
    });
  });
}

}  // namespace ringcast::verifier
