#include "sim/schedule/verifier/attention_rules.hpp"

#include <set>

namespace ringcast::verifier {
namespace {

constexpr Cell kLse{Cell::Kind::lse};
constexpr Cell tensor_cell(Role role, int head = 0, SumId sum = kEmptySum) {
  return {Cell::Kind::tensor, role, head, sum};
}

// The heads of the problem in each place of a call's tensors. None on a side without tokens.
struct CallHeads {
  std::vector<int> queries;
  std::vector<int> keys;

  [[nodiscard]] bool has_pairs() const { return !queries.empty() && !keys.empty(); }
  [[nodiscard]] std::size_t queries_per_key() const { return queries.size() / keys.size(); }
};

CallHeads read_call(const AttentionCall& call, int group, const Operands& operands) {
  CallHeads heads{operands.read_input({"q", call.q, *call.queries}, Role::q),
                  operands.read_input({"k", call.kv.k, *call.keys}, Role::k)};
  if (operands.read_input({"v", call.kv.v, *call.keys}, Role::v) != heads.keys) {
    throw InputError("k and v hold different heads");
  }
  for (std::size_t slot = 0; slot < heads.queries.size() && heads.has_pairs(); ++slot) {
    const int place = static_cast<int>(slot / heads.queries_per_key());
    const int head = heads.queries[slot];
    if (heads.keys[place] != head / group) {
      throw InputError("pairs head {} of q with head {} of k, and must pair it with head {}", head,
                       heads.keys[place], head / group);
    }
    if (!call.mask->block_maps().empty() && call.first_kv_head + place != heads.keys[place]) {
      throw InputError("first_kv_head = {}: selects the block map of head {} for head {} of k",
                       call.first_kv_head, call.first_kv_head + place, heads.keys[place]);
    }
  }
  return heads;
}

// Writes `like` for each of the call's query heads.
void write_by_query(const Operand& operand, const CallHeads& heads, Cell like,
                    const Operands& operands) {
  Row row{operand.view.type, operand.view.dim};
  for (const int head : heads.queries) {
    like.head = head;
    row.cells.push_back(like);
  }
  operands.write(operand, operands.values().id_of(std::move(row)));
}

// The call's share of dK or dV, for each of its KV heads.
std::vector<SumId> sums_by_key(const AttentionCall& call, const CallHeads& heads, int group,
                               const Operands& operands) {
  Values& values = operands.values();
  std::vector<SumId> sums(heads.keys.size(), kEmptySum);
  Memo<std::pair<int, int>, SumId> terms;
  for (std::size_t slot = 0; slot < heads.queries.size() && heads.has_pairs();) {
    SumId& sum = sums[slot / heads.queries_per_key()];
    const int first = heads.queries[slot] % group;
    int end = first + 1;
    while (++slot % heads.queries_per_key() != 0 && heads.queries[slot] % group == end) ++end;
    sum = values.plus(sum, terms.at({first, end}, [&] {
      return values.sum_of({call.queries, {first, end}, operands.place()});
    }));
  }
  return sums;
}

// The backward kernel rebuilds the softmax from these, so they must be over all keys.
void require_final(const Operand& operand, Cell wanted, const std::vector<int>& heads,
                   Coverage& coverage, const Operands& operands) {
  Memo<RowId> with_heads;
  for (const Stretch& stretch : operands.read_own_tokens(operand)) {
    const RowId row = with_heads.at(stretch.row, [&] {
      Row named = operands.values()[stretch.row];
      for (std::size_t slot = 0; slot < heads.size(); ++slot) {
        wanted.head = heads[slot];
        operands.require_sum(operand, stretch, named.cells[slot], wanted);
        named.cells[slot].head = heads[slot];
      }
      return operands.values().id_of(std::move(named));
    });
    if (const auto shortfall = coverage.judge(Role::out, row, stretch.at)) {
      throw InputError("{} must be over all keys, but token {}, head {} {}", operand.name,
                       shortfall->token, shortfall->head, shortfall->text);
    }
  }
}

Cell lse_of(const Cell& out) {
  return out.is_zero() ? Cell{Cell::Kind::minus_infinity}
                       : Cell{Cell::Kind::lse, {}, out.head, out.sum};
}

// Refuses an lse that is not the output's own, so the output's symbol then stands for both.
Stretches read_partial(const Operand& out, const Operand& lse, const Operands& operands) {
  const Values& values = operands.values();
  Stretches stretches = operands.read(out);
  std::set<std::pair<RowId, RowId>> seen;
  zip(stretches, operands.read(lse), [&](const Stretch& output, const Stretch& weight) {
    const auto wrong = weight.departure_from(output.token, output.stride);
    if (wrong && !values.is_constant(output.row) && !values.is_constant(weight.row)) {
      const Stretch row = weight.part(*wrong, 1);
      operands.refuse(lse, row, fmt::format("token {}", row.token), "its output holds another");
    }
    if (!seen.emplace(output.row, weight.row).second) return;
    for (int slot = 0; slot < out.view.heads; ++slot) {
      const Cell& cell = values[output.row].cells[slot];
      const Cell& found = values[weight.row].cells[slot];
      operands.require_sum(out, output, cell, tensor_cell(Role::out, cell.head));
      if (found == lse_of(cell)) continue;
      operands.refuse(lse, weight, describe(found),
                      fmt::format("must hold the lse of {}, over the same keys", out.name));
    }
  });
  return stretches;
}

RowId merged_row(RowId sum, RowId part, Values& values) {
  Row row = values[sum];
  for (int slot = 0; slot < row.heads(); ++slot) {
    Cell& cell = row.cells[slot];
    const Cell& other = values[part].cells[slot];
    if (other.is_zero()) continue;
    if (!cell.is_zero() && cell.head != other.head) {
      throw InputError("merges {} into {}", describe(other), describe(cell));
    }
    cell = tensor_cell(Role::out, other.head, values.plus(cell.sum, other.sum));
  }
  return values.id_of(std::move(row));
}

// The rows of the latent's gradient that dK or dV gives alone.
Stretches project_back(const Operand& operand, Cell first, const Operand& to, Role role,
                       const Operands& operands) {
  Values& values = operands.values();
  Stretches rows;
  Memo<RowId> projections;
  zip(stretches_of(operands.rows_of(to), 0), operands.read_own_tokens(operand),
      [&](Stretch target, const Stretch& source) {
        target.row = projections.at(source.row, [&] {
          operands.require_sums(operand, source, first);
          return values.heads_from(to.view, tensor_cell(role, 0, values.projection_of(source.row)));
        });
        rows.push_back(target);
      });
  return rows;
}

}  // namespace

void follow(const Attention& attention, int group, const Operands& operands) {
  const AttentionCall& call = attention.call;
  const CallHeads heads = read_call(call, group, operands);
  const Cell out =
      tensor_cell(Role::out, 0, operands.values().sum_of({call.keys, {}, operands.place()}));
  write_by_query({"out", attention.result.out, *call.queries}, heads, out, operands);
  write_by_query({"lse", attention.result.lse, *call.queries}, heads, lse_of(out), operands);
}

void follow(const AttentionBackward& attention, int group, Coverage& coverage,
            const Operands& operands) {
  Values& values = operands.values();
  const AttentionCall& call = attention.call;
  const TokenSet& queries = *call.queries;
  const CallHeads heads = read_call(call, group, operands);
  if (operands.read_input({"dout", attention.dout, queries}, Role::dout) != heads.queries) {
    throw InputError("q and dout hold different heads");
  }
  require_final({"out", attention.final.out, queries}, tensor_cell(Role::out), heads.queries,
                coverage, operands);
  require_final({"lse", attention.final.lse, queries}, kLse, heads.queries, coverage, operands);

  write_by_query({"dq", attention.dq, queries}, heads,
                 tensor_cell(Role::dq, 0, values.sum_of({call.keys, {}, operands.place()})),
                 operands);
  const std::vector<SumId> sums = sums_by_key(call, heads, group, operands);
  for (const Role role : {Role::dk, Role::dv}) {
    const View& view = role == Role::dk ? attention.dkv.k : attention.dkv.v;
    Row row{view.type, view.dim};
    for (std::size_t slot = 0; slot < sums.size(); ++slot) {
      row.cells.push_back(tensor_cell(role, heads.keys[slot], sums[slot]));
    }
    operands.write({name_of(role), view, *call.keys}, values.id_of(std::move(row)));
  }
}

void follow(const Merge& merge, const Operands& operands) {
  Values& values = operands.values();
  const TokenSet& tokens = *merge.tokens;
  const Operand part_out{"part_out", merge.part.out, tokens};
  Stretches merged;
  Memo<std::pair<RowId, RowId>> rows;
  zip(read_partial({"out", merge.sum.out, tokens}, {"lse", merge.sum.lse, tokens}, operands),
      read_partial(part_out, {"part_lse", merge.part.lse, tokens}, operands),
      [&](Stretch sum, const Stretch& part) {
        if (values.is_zero(sum.row)) {
          std::tie(sum.token, sum.stride) = std::pair(part.token, part.stride);
        } else if (const auto wrong = part.departure_from(sum.token, sum.stride);
                   wrong && !values.is_zero(part.row)) {
          const Stretch row = part.part(*wrong, 1);
          operands.refuse(part_out, row, fmt::format("token {}", row.token), "out holds another");
        }
        sum.row =
            rows.at({sum.row, part.row}, [&] { return merged_row(sum.row, part.row, values); });
        merged.push_back(sum);
      });
  operands.write(merge.sum.out, merged);

  Memo<RowId> weights;
  for (Stretch& stretch : merged) {
    stretch.row = weights.at(stretch.row, [&] {
      Row lse{DataType::fp32, 1, values[stretch.row].cells};
      std::ranges::transform(lse.cells, lse.cells.begin(), lse_of);
      return values.id_of(std::move(lse));
    });
  }
  operands.write(merge.sum.lse, merged);
}

void follow(const Expand& expand, const Operands& operands) {
  Values& values = operands.values();
  const Operand latent{"latent", expand.latent.k, *expand.tokens};
  const Operand rope{"rope", expand.latent.v, *expand.tokens};
  const Operand k{"k", expand.kv.k, *expand.tokens};
  const Operand v{"v", expand.kv.v, *expand.tokens};
  const int head = expand.first_kv_head;
  if (!expand.backward) {
    std::ignore = operands.read_input(latent, Role::latent);
    std::ignore = operands.read_input(rope, Role::rope);
    operands.write(k, values.heads_from(k.view, tensor_cell(Role::k, head)));
    operands.write(v, values.heads_from(v.view, tensor_cell(Role::v, head)));
    return;
  }
  Stretches sums;
  zip(project_back(k, tensor_cell(Role::dk, head), latent, Role::dlatent, operands),
      project_back(v, tensor_cell(Role::dv, head), latent, Role::dlatent, operands),
      [&](const Stretch& of_keys, const Stretch& of_values) {
        sums.push_back(added(of_keys, of_values, operands.place(), values));
      });
  operands.write(latent.view, sums);
  operands.write(rope.view,
                 project_back(k, tensor_cell(Role::dk, head), rope, Role::drope, operands));
}

}  // namespace ringcast::verifier
