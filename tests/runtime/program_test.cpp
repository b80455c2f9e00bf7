#include <set>

#include "runtime/program/placement.hpp"
#include "runtime/program/slicing.hpp"
#include "sim/support/random.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::runtime {
namespace {

using Pairs = std::multiset<std::pair<Index, Index>>;

void add_pairs(Range queries, Range keys, Index lowest, Index highest, Pairs& pairs) {
  for (Index i = queries.begin; i < queries.end; ++i) {
    for (Index j = keys.begin; j < keys.end; ++j) {
      if (lowest <= j - i && j - i <= highest) pairs.emplace(i, j);
    }
  }
}

Slice random_slice(Random& random) {
  const auto range = [&] {
    const Index begin = random.between(0, 30);
    return Range{begin, begin + random.between(1, 20)};
  };
  const Index lowest = random.between(-30, 10);
  return Slice{range(), range(), random.between(0, 1) == 0 ? -kUnbounded : lowest,
               lowest + random.between(0, 30)}
      .tightened();
}

}  // namespace

TEST_CASE("kernels hold their slices' pairs once each, in bands whose tiles cuDNN skips") {
  const Pass pass = GENERATE(Pass::forward, Pass::backward);
  const bool ragged = GENERATE(false, true);
  Random random(7);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Slice> slices{random_slice(random), random_slice(random), random_slice(random)};
    std::erase_if(slices, [](const Slice& slice) { return slice.queries.empty(); });
    Pairs wanted;
    for (const Slice& s : slices) add_pairs(s.queries, s.keys, s.lowest, s.highest, wanted);

    Pairs run;
    for (const PlannedKernel& kernel : plan_kernels(slices, pass, ragged)) {
      const DiagonalBand& band = kernel.band;
      REQUIRE(band.after.value_or(0) == 0);
      REQUIRE_FALSE((band.from_end && pass == Pass::backward));
      KernelSegment previous;
      for (const auto& [queries, keys] : kernel.segments) {
        REQUIRE((previous.queries.end <= queries.begin && previous.keys.end <= keys.begin));
        previous = {queries, keys};
        const Index diagonal = band.from_end ? keys.end - queries.end : keys.begin - queries.begin;
        add_pairs(queries, keys, diagonal - band.before.value_or(kUnbounded),
                  diagonal + band.after.value_or(kUnbounded), run);
      }
    }
    REQUIRE(run == wanted);
  }
}

TEST_CASE("a pack's documents share one kernel") {
  const Scenario scenario = test::scenario_of("gpus=1 heads=2 documents=300,20,4000");
  const Listing listing = lower(*make_schedule(scenario.job, scenario.packs[0]), 0);
  const auto calls = listing.attention_calls();
  REQUIRE(calls.size() == 2);
  CHECK(calls[1]->plan.segments.size() == 3);
}

TEST_CASE("blocks that are held at the same time never overlap") {
  Random random(3);
  std::vector<Block> blocks(200);
  for (Block& block : blocks) {
    const Index born = random.between(0, 100);
    const Range life{born, born + random.between(1, 20)};
    block = {{random.between(1, 5000)}, life, life};
  }
  const Arena arena = place(blocks);
  for (std::size_t a = 0; a < blocks.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      if (blocks[a].held.within(blocks[b].held).empty()) continue;
      REQUIRE((arena.offsets[a] + blocks[a].size <= arena.offsets[b] ||
               arena.offsets[b] + blocks[b].size <= arena.offsets[a]));
    }
  }
  CHECK(arena.size < peak_memory(blocks, {0, kForever}) * 3 / 2);
}

TEST_CASE("memory is reused only after its last user on another stream") {
  const std::vector<Block> blocks{
      {{100}, {0, 2}, {0, 2}}, {{60}, {2, 4}, {2, 4}}, {{8}, {1, 3}, {1, 3}}};
  const Arena arena = place(blocks);
  REQUIRE(arena.offsets[0] == arena.offsets[1]);
  CHECK(peak_memory(blocks, {0, 4}) == Bytes{108});
  CHECK(peak_memory(blocks, {2, 4}) == Bytes{68});

  std::vector<Instruction> pass{{.stream = 3, .blocks = {0}},
                                {.stream = 0, .blocks = {2}},
                                {.stream = 0, .blocks = {1}},
                                {.stream = 4, .waits = {2}, .blocks = {1}}};
  order_reuse(pass, blocks, arena);
  CHECK(pass[1].waits.empty());
  CHECK(pass[2].waits == std::vector{0});
  CHECK(pass[3].waits == std::vector{2});  // Which already waited for the first.
}

}  // namespace ringcast::runtime
