#include <map>

#include "sim/workload/cut.hpp"
#include "sim/workload/work_table.hpp"
#include "tests/catch.hpp"
#include "tests/sim/oracle.hpp"

namespace ringcast::test {
namespace {

using Pairs = std::vector<std::pair<Index, Index>>;

Pairs pairs_in(const Slice& slice) {
  Pairs pairs;
  for (Index i = slice.queries.begin; i < slice.queries.end; ++i) {
    for (Index j = slice.keys.begin; j < slice.keys.end; ++j) {
      if (slice.lowest <= j - i && j - i <= slice.highest) pairs.emplace_back(i, j);
    }
  }
  return pairs;
}

// Adds the tiles that hold a pair, on a grid whose corner is `corner`.
void add_tiles(const Pairs& pairs, std::pair<Index, Index> corner, const Tiling& tiling,
               Work& work) {
  for (const bool by_key : {false, true}) {
    const TileShape shape = by_key ? tiling.backward : tiling.forward;
    std::map<Index, std::set<Index>> blocks;
    for (auto [i, j] : pairs) {
      i -= corner.first;
      j -= corner.second;
      blocks[(by_key ? j : i) / shape.owned].insert((by_key ? i : j) / shape.walked);
    }
    TileLoad& load = by_key ? work.backward : work.forward;
    for (const auto& [block, tiles] : blocks) {
      load.blocks += 1;
      load.tiles += std::ssize(tiles);
      load.longest = std::max(load.longest, std::ssize(tiles));
    }
  }
}

void check_tiles(const TileLoad& counted, const TileLoad& expected) {
  REQUIRE(counted.tiles == expected.tiles);
  REQUIRE(counted.blocks == expected.blocks);
  REQUIRE(counted.longest == expected.longest);
}

std::vector<Index> pairs_by_tile(const BlockMap& map, Index tile) {
  const Index tokens = map.query_edges().back();
  const auto blocks_of = [&](const std::vector<Index>& edges) {
    std::vector<Index> blocks;
    for (Index block = 0; block + 1 < std::ssize(edges); ++block)
      blocks.resize(edges[block + 1], block);
    return blocks;
  };
  const std::vector<Index> rows = blocks_of(map.query_edges());
  const std::vector<Index> columns = blocks_of(map.key_edges());
  std::vector<Index> pairs(tokens / tile * tokens / tile);
  for (Index i = 0; i < tokens; ++i) {
    for (Index j = 0; j < tokens; ++j) {
      pairs[i / tile * tokens / tile + j / tile] += map.keeps(rows[i], columns[j]) ? 1 : 0;
    }
  }
  return pairs;
}

// In row numbers.
Pairs allowed_rows(const Mask& mask, const Runs& queries, const Runs& keys) {
  const Oracle oracle(mask);
  const std::vector<Index> query_tokens = tokens_of(queries);
  const std::vector<Index> key_tokens = tokens_of(keys);
  Pairs allowed;
  for (Index i = 0; i < std::ssize(query_tokens); ++i) {
    for (Index j = 0; j < std::ssize(key_tokens); ++j) {
      if (oracle.allows(query_tokens[i], key_tokens[j])) allowed.emplace_back(i, j);
    }
  }
  return allowed;
}

// Each query block is one rectangle on its gathered keys.
Work block_tiles(const Mask& mask, const Runs& queries, const Pairs& allowed,
                 const Tiling& tiling) {
  Work work;
  for (const BlockPiece& piece : block_pieces(mask.block_maps()[0].query_edges(), queries)) {
    const Index seen = std::count_if(allowed.begin(), allowed.end(),
                                     [&](auto pair) { return pair.first == piece.rows.begin; });
    add_tiles(pairs_in({{0, piece.rows.size()}, {0, seen}}), {}, tiling, work);
  }
  return work;
}

void check_shard_pair(const Mask& mask, const Runs& queries, const Runs& keys, const Tiling& tiling,
                      const Work& counted) {
  const Pairs allowed = allowed_rows(mask, queries, keys);
  REQUIRE(counted.pairs == std::ssize(allowed));
  Work expected;
  if (is_block_sparse(mask.spec().kind)) {
    if (tiling.grid != TileGrid::per_slice) return;
    expected = block_tiles(mask, queries, allowed, tiling);
  } else if (tiling.grid == TileGrid::per_call) {
    add_tiles(allowed, {}, tiling, expected);
  } else {
    Pairs covered;
    for (const Slice& slice : cut(mask.slices(), queries, keys)) {
      const Pairs pairs = pairs_in(slice);
      covered.insert(covered.end(), pairs.begin(), pairs.end());
      add_tiles(pairs, {slice.queries.begin, slice.keys.begin}, tiling, expected);
    }
    std::sort(covered.begin(), covered.end());
    REQUIRE(covered == allowed);
  }
  check_tiles(counted.forward, expected.forward);
  check_tiles(counted.backward, expected.backward);
}

}  // namespace

TEST_CASE("a window with documents selects the mask that has both") {
  const Scenario scenario = scenario_of("heads=1 gpus=1 documents=2,5 window=2");
  MaskSpec spec = scenario.job.mask;
  CHECK(spec.kind == MaskKind::causal_sliding_window_document);
  CHECK(Mask(spec, scenario.packs.at(0), 1).pairs() == (1 + 2) + (1 + 2 + 3 + 3 + 3));
  spec.kind = MaskKind::full_sliding_window_document;
  CHECK(Mask(spec, scenario.packs.at(0), 1).pairs() == (2 + 2) + (3 + 4 + 5 + 4 + 3));
}

TEST_CASE("pairs and tiles between any two shards equal brute force") {
  const MaskKind kind = GENERATE(from_range(all_of<MaskKind>()));
  const LayoutKind layout_kind = GENERATE(from_range(all_of<LayoutKind>()));
  Random random(static_cast<int>(kind) * 3 + static_cast<int>(layout_kind));
  for (int trial = 0; trial < 12; ++trial) {
    const std::string text = random_mask_keys(kind, random);
    const Scenario scenario = scenario_of("gpus=1 heads=1 " + text);
    const Mask mask(scenario.job.mask, scenario.packs[0], 1);
    const auto shards = static_cast<int>(random.between(1, 9));
    const bool per_document = layout_kind != LayoutKind::striped && trial % 3 > 0;
    const std::vector<Range> whole{{0, mask.spec().tokens}};
    const Layout layout =
        layout_kind == LayoutKind::ptrr
            ? Layout(mask, 1 + trial % 4, shards)
            : Layout(layout_kind, per_document ? mask.documents() : whole, shards, 1 + trial % 2);
    const Tiling tiling{{3, 2}, {2, 4}, trial % 4 == 3 ? TileGrid::per_call : TileGrid::per_slice};
    const WorkTable table(mask, layout, tiling, {0, 1});
    CAPTURE(text, name_of(layout_kind), shards, trial);
    for (int q = 0; q < shards; ++q) {
      for (int k = 0; k < shards; ++k) {
        check_shard_pair(mask, layout.runs(q), layout.runs(k), tiling, table.at(q, k));
      }
    }
  }
}

TEST_CASE("a rectangular problem's diagonal ends in the last key") {
  const auto [text, pairs] = GENERATE(table<std::string, double>({
      {"mask=causal tokens=2 kv_tokens=5", 4 + 5},
      {"mask=causal tokens=5 kv_tokens=2", 1 + 2},
      {"mask=causal_sliding_window window=1 tokens=3 kv_tokens=7", 2 + 2 + 2},
      {"mask=full tokens=3 kv_tokens=7", 21},
  }));
  const Scenario scenario = scenario_of("gpus=1 heads=1 " + text);
  CHECK(Mask(scenario.job.mask, {}, 1).pairs() == pairs);
}

TEST_CASE("a zigzag shard's own causal mask is one triangle") {
  const std::vector<Range> whole{{0, 32}};
  const Layout layout(LayoutKind::zigzag, whole, 4);
  const Mask mask({MaskKind::causal, 32, 32}, {}, 1);
  const std::vector<Slice> local = cut(mask.slices(), layout.runs(1), layout.runs(1));
  REQUIRE(local.size() == 1);
  CHECK(local[0] == Slice{{0, 8}, {0, 8}, -7, 0});
}

TEST_CASE("a band on many scattered runs of keys is cut into exactly its pairs") {
  Random random(GENERATE(range(0, 40)));
  const auto scattered = [&](Index longest) {
    Runs runs;
    for (Index at = 0; at < 150; at += random.between(0, 3)) {
      const Index count = std::min(random.between(1, longest), 150 - at);
      append_run(runs, {std::exchange(at, at + count), count});
    }
    return runs;
  };
  const Runs queries = scattered(20);
  const Runs keys = scattered(3);
  const Mask mask({MaskKind::causal_sliding_window, 150, 150, random.between(20, 200)}, {}, 1);
  const Tiling tiling{{8, 4}, {4, 8}};
  check_shard_pair(mask, queries, keys, tiling, count_work(mask, queries, keys, tiling, {}));
}

TEST_CASE("pair counts stay exact at the longest sequence") {
  const Index tokens = Index{1} << 28;
  CHECK(Slice{{0, tokens}, {0, tokens}, -kUnbounded, 0}.pairs() == tokens / 2 * (tokens + 1));
}

TEST_CASE("each query block keeps its share of key blocks, each as likely as any other") {
  Random random(1);
  const BlockMap map(6400, 64, false, 0.29, random);
  std::vector<int> column_sums(100);
  for (Index row = 0; row < 100; ++row) {
    int kept = 0;
    for (Index column = 0; column < 100; ++column) {
      kept += map.keeps(row, column) ? 1 : 0;
      column_sums[column] += map.keeps(row, column) ? 1 : 0;
    }
    REQUIRE(kept == 29);
  }
  // Four standard deviations of 100 draws at 0.29.
  CHECK(*std::min_element(column_sums.begin(), column_sums.end()) >= 29 - 18);
  CHECK(*std::max_element(column_sums.begin(), column_sums.end()) <= 29 + 18);
}

TEST_CASE("blocks laid over a grid give about the tiles, and the mixed ones, that they touch") {
  const auto [kind, block] = GENERATE(table<MaskKind, Index>({{MaskKind::uniform_block, 4},
                                                              {MaskKind::uniform_block, 12},
                                                              {MaskKind::variable_block, 8}}));
  constexpr Index kTokens = 360;
  constexpr Index kTile = 8;
  constexpr int kHeads = 16;
  const Mask mask(
      {.kind = kind, .tokens = kTokens, .kv_tokens = kTokens, .block = block, .keep = 0.4}, {},
      kHeads);
  double touched = 0;
  double full = 0;
  for (const BlockMap& map : mask.block_maps()) {
    const std::vector<Index> pairs = pairs_by_tile(map, kTile);
    touched += static_cast<double>(std::ssize(pairs) - std::ranges::count(pairs, 0));
    full += static_cast<double>(std::ranges::count(pairs, kTile * kTile));
  }
  const Runs all{{0, kTokens}};
  const Tiling tiling{{kTile, kTile}, {kTile, kTile}, TileGrid::per_call, false};
  const TileLoad load = count_work(mask, all, all, tiling, {0, kHeads}).forward;
  CHECK_THAT(static_cast<double>(load.tiles), near(touched, 0.02));
  CHECK_THAT(static_cast<double>(load.mixed_tiles), near(touched - full, 0.03));
}

TEST_CASE("variable blocks cover the sequence, and none is below 128 tokens") {
  Random random(2);
  const BlockMap map(10000, 512, true, 0.5, random);
  const std::vector<Index>& edges = map.key_edges();
  REQUIRE(edges.size() == 10000 / 512 + 1);
  CHECK(edges.back() == 10000);
  CHECK(edges != map.query_edges());
  for (std::size_t i = 1; i < edges.size(); ++i) CHECK(edges[i] - edges[i - 1] >= 128);
}

}  // namespace ringcast::test
