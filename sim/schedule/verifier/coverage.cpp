#include "sim/schedule/verifier/coverage.hpp"

#include <set>

#include "sim/schedule/verifier/stripes.hpp"

namespace ringcast::verifier {
namespace {

Range span_of(const Run& run) { return {run.first, run.last() + 1}; }

// Calls `visit(block, token)` with the run's first token in each block that it has any in.
template <class Visit>
void for_each_block(const std::vector<Index>& edges, Run run, Visit visit) {
  while (run.count > 0) {
    const auto end = std::ranges::upper_bound(edges, run.first);
    visit(end - edges.begin() - 1, run.first);
    run = run.within({*end, kUnbounded});
  }
}

}  // namespace

Coverage::Coverage(const Mask& mask, const Shape& shape, const Declarations& declarations,
                   const Values& values, TokenLists& lists)
    : mask_(mask),
      kv_heads_(shape.kv_heads),
      group_(shape.heads / shape.kv_heads),
      declarations_(declarations),
      values_(values),
      lists_(lists) {
  const auto rows = [](const Slice& slice) { return slice.queries; };
  std::vector<Slice> slices = mask.slices();
  by_query_ = {slices, rows};
  for (Slice& slice : slices) slice = slice.transposed();
  by_key_ = {slices, rows};
}

std::optional<Shortfall> Coverage::judge(Role role, RowId row, const Run& tokens) {
  const auto [entry, is_new] = demands_.try_emplace({role, row});
  if (is_new) entry->second = demands_of(role, values_[row]);
  const bool of_keys = is_of_keys(role);
  for (const Demand& demand : entry->second) {
    const std::optional<Pair> pair = mask_.block_maps().empty()
                                         ? reach_by_slices(tokens, *demand.miscounts, of_keys)
                                         : reach_by_blocks(tokens, demand, of_keys);
    if (pair) return Shortfall{pair->own, demand.head, explain(demand, pair->partner, of_keys)};
  }
  return std::nullopt;
}

Coverage::Demands Coverage::demands_of(Role role, const Row& row) {
  Demands demands;
  for (int slot = 0; slot < row.heads(); ++slot) {
    const int head = row.cells[slot].head;
    const SumId sum = row.cells[slot].sum;
    if (slot > 0 && sum == row.cells[slot - 1].sum && mask_.block_maps().empty()) continue;
    if (is_latent(role)) {
      demand_latent(role, sum, demands);
    } else if (is_of_keys(role)) {
      demand_queries({head, head, "", values_.addends(sum).terms}, demands);
    } else {
      demand({head, head / group_, "", values_.addends(sum).terms}, false, demands);
    }
  }
  return demands;
}

// The latent's gradient takes dK and dV of every head, and the rotary part's takes dK alone.
void Coverage::demand_latent(Role role, SumId sum, Demands& demands) {
  std::map<std::pair<Role, int>, std::vector<SumId>> sums;
  for (const RowId projected : values_.addends(sum).projected) {
    for (const Cell& cell : values_[projected].cells) {
      if (!cell.is_zero()) sums[{cell.role, cell.head}].push_back(cell.sum);
    }
  }
  const std::vector<SumId>* previous = nullptr;
  for (const Role source : {Role::dk, Role::dv}) {
    for (int head = 0; head < kv_heads_ && (source == Role::dk || role == Role::dlatent); ++head) {
      const std::vector<SumId>& parts = sums[{source, head}];
      if (previous != nullptr && parts == *previous && mask_.block_maps().empty()) continue;
      previous = &parts;
      Demand whole{0, head, fmt::format(" through head {} of {}", head, name_of(source))};
      for (const SumId part : parts) {
        std::ranges::copy(values_.addends(part).terms, std::back_inserter(whole.terms));
      }
      demand_queries(whole, demands);
    }
  }
}

// A KV head needs the queries of each head of its group. Heads with the same terms are taken once.
void Coverage::demand_queries(const Demand& whole, Demands& demands) {
  std::set<Index> starts{0};
  for (const Term& term : whole.terms)
    starts.insert({term.query_heads.begin, term.query_heads.end});
  starts.erase(group_);
  for (const Index start : starts) {
    Demand part{whole.head, whole.kv_head,
                fmt::format(" of head {}{}", whole.kv_head * group_ + start, whole.whose)};
    std::ranges::copy_if(whole.terms, std::back_inserter(part.terms),
                         [&](const Term& term) { return term.query_heads.contains(start); });
    demand(std::move(part), true, demands);
  }
}

// Leaves out a demand that every token meets, or that an earlier one repeats.
void Coverage::demand(Demand made, bool of_keys, Demands& demands) {
  std::vector<const TokenSet*> sets;
  for (const Term& term : made.terms) sets.push_back(term.tokens);
  std::ranges::sort(sets);
  const Index partners = of_keys ? mask_.spec().tokens : mask_.spec().kv_tokens;
  const auto [entry, is_new] = miscounts_.try_emplace({partners, sets});
  if (is_new) entry->second = count(sets, partners);
  made.miscounts = &entry->second;
  const bool is_repeat = std::ranges::any_of(demands, [&](const Demand& other) {
    return other.miscounts == made.miscounts &&
           (other.kv_head == made.kv_head || mask_.block_maps().empty());
  });
  if (!is_repeat && !made.miscounts->empty()) demands.push_back(std::move(made));
}

// The tokens that are not in exactly one of the sets.
Coverage::Miscounts Coverage::count(const std::vector<const TokenSet*>& sets, Index tokens) {
  Stripes stripes(tokens);
  for (const TokenSet* set : sets) {
    for (const Run& run : lists_.of(*set)) stripes.admit(run);
  }
  std::vector<Range> ranges;
  for (const TokenSet* set : sets) {
    for (const Run& run : lists_.of(*set)) {
      stripes.for_each_range(run, [&](Range range) { ranges.push_back(range); });
    }
  }
  std::ranges::stable_sort(ranges, {}, &Range::begin);
  ranges.push_back({stripes.positions(), stripes.positions()});
  Runs wrong;
  Index covered = 0;
  for (const Range range : ranges) {
    const Range gap_or_overlap =
        range.begin > covered ? Range{covered, range.begin} : range.within({0, covered});
    stripes.for_each_run(gap_or_overlap, [&](const Run& run) { wrong.push_back(run); });
    covered = std::max(covered, range.end);
  }
  return {wrong, span_of};
}

std::optional<Coverage::Pair> Coverage::reach_by_slices(const Run& tokens,
                                                        const Miscounts& miscounts,
                                                        bool of_keys) const {
  std::optional<Pair> found;
  (of_keys ? by_key_ : by_query_).for_each_meeting(span_of(tokens), [&](const Slice& slice) {
    const Run own = tokens.within(slice.queries);
    if (own.count == 0) return;
    const Range seen = slice.keys_of(span_of(own));
    miscounts.for_each_meeting(seen, [&](const Run& miscounted) {
      // A band narrower than the stride of `own` leaves gaps in `seen`. They repeat with that
      // stride, so the first few partners stand for all.
      const Run partners = miscounted.within(seen);
      const Index period = own.stride / std::gcd(own.stride, partners.stride);
      for (Index i = 0; i < std::min(partners.count, period) && !found; ++i) {
        const Index partner = partners.first + i * partners.stride;
        const Run seers = own.within({partner - slice.highest, partner - slice.lowest + 1});
        if (seers.count > 0) found = {seers.first, partner};
      }
    });
  });
  return found;
}

std::optional<Coverage::Pair> Coverage::reach_by_blocks(const Run& tokens, const Demand& demand,
                                                        bool of_keys) const {
  const BlockMap& map = mask_.block_maps().at(demand.kv_head);
  const std::vector<Index>& own_edges = of_keys ? map.key_edges() : map.query_edges();
  const std::vector<Index>& partner_edges = of_keys ? map.query_edges() : map.key_edges();
  std::optional<Pair> found;
  demand.miscounts->for_each_meeting({0, kUnbounded}, [&](const Run& miscounted) {
    for_each_block(partner_edges, miscounted, [&](Index partner_block, Index partner) {
      if (found) return;
      for_each_block(own_edges, tokens, [&](Index block, Index own) {
        if (!found && (of_keys ? map.keeps(partner_block, block) : map.keeps(block, partner_block)))
          found = {own, partner};
      });
    });
  });
  return found;
}

std::string Coverage::explain(const Demand& demand, Index partner, bool of_keys) {
  std::vector<std::string> calls;
  for (const Term& term : demand.terms) {
    for (const Run& run : lists_.of(*term.tokens)) {
      if (run.within({partner, partner + 1}).count == 0) continue;
      calls.push_back(describe(term.call, declarations_));
    }
  }
  const std::string name = fmt::format("{} {}{}", of_keys ? "query" : "key", partner, demand.whose);
  if (calls.empty()) return fmt::format("lacks {}, which the mask allows", name);
  return fmt::format("has {} twice, from {} and from {}", name, calls.at(0), calls.at(1));
}

}  // namespace ringcast::verifier
