#include "sim/workload/tokens.hpp"

#include "sim/support/error.hpp"

namespace ringcast {

Run Run::within(Range tokens) const {
  const auto taken_before = [&](Index token) {
    const Index offset = token - first;
    return std::clamp<Index>(stride == 1 ? offset : -floor_div(-offset, stride), 0, count);
  };
  const Index skipped = taken_before(tokens.begin);
  const Index kept = std::max<Index>(0, taken_before(tokens.end) - skipped);
  return {first + skipped * stride, kept, stride, row + skipped};
}

Index count_tokens(std::span<const Run> runs) {
  Index total = 0;
  for (const Run& run : runs) total += run.count;
  return total;
}

void append_run(Runs& runs, Run run) {
  if (run.count <= 0) return;
  run.row = runs.empty() ? 0 : runs.back().rows().end;
  if (!runs.empty() && runs.back().last() + run.stride == run.first) {
    runs.back().count += run.count;
  } else {
    runs.push_back(run);
  }
}

Runs runs_of(std::span<const Range> tokens) {
  Runs runs;
  for (const Range range : tokens) append_run(runs, {range.begin, range.size()});
  return runs;
}

Runs runs_in_rows(std::span<const Run> runs, Range rows) {
  Runs kept;
  for (const Run& run : runs) {
    const Range part = run.rows().within(rows);
    if (part.empty()) continue;
    kept.push_back({run.first + (part.begin - run.row) * run.stride, part.size(), run.stride,
                    part.begin - rows.begin});
  }
  return kept;
}

Runs locate(const TokenSet& tokens, const TokenSet& layout) {
  if (&tokens == &layout) return tokens.runs();
  // Ordered by stripe and then by token, the runs that hold a token can be found by bisection.
  const auto order = [](const Run& run, Index token) {
    return std::pair(token % run.stride, token);
  };
  Runs held = layout.runs();
  std::sort(held.begin(), held.end(),
            [&](const Run& a, const Run& b) { return order(a, a.first) < order(b, b.first); });

  Runs located;
  for (const Run& wanted : tokens.runs()) {
    auto holder = std::partition_point(held.begin(), held.end(), [&](const Run& run) {
      return order(run, run.last()) < order(run, wanted.first);
    });
    for (Index found = 0; found < wanted.count; ++holder) {
      const Index next = wanted.first + found * wanted.stride;
      const Run part = holder == held.end() ? Run{} : holder->within({next, wanted.last() + 1});
      invariant(part.count > 0 && part.first == next && part.stride == wanted.stride,
                "an operation names tokens that its tensor does not hold");
      located.push_back(part);
      found += part.count;
    }
  }
  return located;
}

}  // namespace ringcast
