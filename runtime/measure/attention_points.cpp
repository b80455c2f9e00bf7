#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/measure/points.hpp"
#include "sim/support/random.hpp"
#include "sim/workload/pack_source.hpp"

namespace ringcast::runtime {
namespace {

using enum MaskKind;

// In turn, so that a sweep that is cut short still has them all.
constexpr std::array kMasks{full, causal_document, causal,          causal_sliding_window,
                            full, full_document,   causal,          causal_document,
                            full, full_document,   causal_document, full_sliding_window};
// Those of real models, and the shares of them that an all-to-all leaves a rank.
constexpr std::array<std::pair<int, int>, 14> kHeads{{{64, 8},
                                                      {32, 8},
                                                      {32, 4},
                                                      {40, 8},
                                                      {16, 2},
                                                      {16, 4},
                                                      {8, 1},
                                                      {8, 2},
                                                      {4, 1},
                                                      {32, 32},
                                                      {16, 16},
                                                      {8, 8},
                                                      {4, 4},
                                                      {2, 2}}};

// Of Q and K, and of V. Half of all shapes take one of these in turn, and the rest take 128.
constexpr std::array<std::pair<int, int>, 13> kOtherHeadSizes{{{64, 64},
                                                               {192, 128},
                                                               {256, 256},
                                                               {96, 96},
                                                               {64, 64},
                                                               {192, 128},
                                                               {80, 80},
                                                               {256, 256},
                                                               {192, 192},
                                                               {32, 32},
                                                               {64, 64},
                                                               {192, 128},
                                                               {160, 160}}};
// Every so many shapes, one has few queries over a long cache.
constexpr std::size_t kFewQueriesEvery = 8;
constexpr std::array<Index, 7> kFewQueries{1, 16, 4, 1, 64, 2, 32};

// Of the forward pass: from about 0.1 ms to 25 ms on an H100.
constexpr double kFewestFlops = 5e10;
constexpr double kMostFlops = 1.4e13;
constexpr double kFewestElements = 0x1p24;
constexpr double kMostTimedElements = 0x1p29;
constexpr Index kMostDocuments = 300;
// Backward, cuDNN keeps a dK and dV for every query head: 8 GiB of them at this many elements.
constexpr double kMostCacheElements = 0x1p31;

Index log_uniform(Random& random, double low, double high) {
  return std::llround(low * std::pow(high / low, random.fraction()));
}

Index draw_length(Random& random, Index low, Index high) {
  return round_up(log_uniform(random, static_cast<double>(low), static_cast<double>(high)),
                  random.between(0, 3) > 0 ? 128 : 8);
}

// A real pack, or the pieces of one that a rank of a ring holds, or lengths within a random range.
void draw_documents(Random& random, Index tokens, Settings& keys) {
  std::vector<Index> lengths;
  if (random.between(0, 2) > 0) {
    const Index ring = random.between(0, 1) == 0 ? 1 : Index{2} << random.between(0, 4);
    const std::string name = random.between(0, 1) == 0 ? "pile" : "prolong64k";
    lengths = shipped_histogram(name).fill(tokens * ring, random);
    for (Index& length : lengths) length = ceil_div(length, ring);
  } else {
    const Index most = tokens / log_uniform(random, 1, 8);
    const auto longest = static_cast<double>(most);
    const double shortest = longest / static_cast<double>(log_uniform(random, 2, 64));
    for (Index left = tokens; left > 0; left -= lengths.back()) {
      lengths.push_back(std::clamp<Index>(log_uniform(random, shortest, longest), 1, left));
    }
  }
  put(keys, "tokens", std::accumulate(lengths.begin(), lengths.end(), Index{0}));
  put(keys, "documents", fmt::format("{}", fmt::join(lengths, " ")));
}

// The shape's place in the sweep sets its kind, and its sizes are drawn.
Settings draw_shape(Random& random, std::size_t place, bool toy_sizes) {
  const bool few_queries = !toy_sizes && place % kFewQueriesEvery == kFewQueriesEvery - 1;
  const std::size_t turn = place - place / kFewQueriesEvery;
  const MaskKind mask = few_queries ? full : kMasks.at(turn % kMasks.size());
  const auto [head_dim, v_head_dim] =
      place % 2 == 0 ? kOtherHeadSizes.at(place / 2 % kOtherHeadSizes.size()) : std::pair(128, 128);
  const auto length = [&] {
    return toy_sizes ? random.between(16, 48) : draw_length(random, 1 << 10, 1 << 17);
  };
  const auto [heads, kv_heads] = kHeads.at(random.between(toy_sizes ? 11 : 0, kHeads.size() - 1));
  const Index tokens = length();
  Settings keys;
  put(keys, "gpus", 1);
  put(keys, "kernel", "cudnn");
  put(keys, "mask", name_of(mask));
  put(keys, "heads", heads);
  put(keys, "kv_heads", kv_heads);
  put(keys, "head_dim", head_dim);
  put(keys, "v_head_dim", v_head_dim);
  if (few_queries) {
    put(keys, "tokens", kFewQueries.at(place / kFewQueriesEvery % kFewQueries.size()));
    put(keys, "kv_tokens", draw_length(random, 1 << 15, 1 << 20));
    put(keys, "batch", random.between(1, 4));
    return keys;
  }
  put(keys, "tokens", tokens);
  if (has_documents(mask)) {
    draw_documents(random, tokens, keys);
  } else if (random.between(0, 4) == 0) {
    put(keys, "batch", 2);
  }
  if (has_window(mask)) put(keys, "window", draw_length(random, tokens / 128 + 1, tokens / 2));
  if (mask == full && random.between(0, 2) > 0) put(keys, "kv_tokens", length());
  return keys;
}

bool is_worth_timing(const Settings& keys) {
  const Scenario scenario = resolve(keys);
  const Job& job = scenario.job;
  const Shape& shape = job.shape;
  const double flops =
      job.flops(Mask(job.mask, scenario.packs.front(), shape.kv_heads).pairs(), Pass::forward)
          .value;
  const auto rows = static_cast<double>(std::max(job.mask.tokens, job.mask.kv_tokens));
  const double elements = rows * shape.batch * shape.heads * shape.head_dim;
  if (job.mask.tokens <= std::ranges::max(kFewQueries)) {
    return elements * shape.kv_heads / shape.heads >= kFewestElements &&
           elements <= kMostCacheElements;
  }
  // Short documents have few FLOPs, but every row still costs a tile.
  return (flops >= kFewestFlops || elements >= kFewestElements) && flops <= kMostFlops &&
         elements <= kMostTimedElements &&
         std::ssize(scenario.packs.front().documents) <= kMostDocuments;
}

}  // namespace

std::vector<Settings> attention_shapes(std::uint64_t seed, int count, bool toy_sizes) {
  Random random(seed);
  std::vector<Settings> shapes;
  while (std::ssize(shapes) < count) {
    Settings keys = draw_shape(random, shapes.size(), toy_sizes);
    if (toy_sizes || is_worth_timing(keys)) shapes.push_back(std::move(keys));
  }
  return shapes;
}

std::vector<Point> attention_points(const PointOptions& options, std::uint64_t seed, int count) {
  std::vector<Point> points;
  for (Settings& keys : attention_shapes(seed, count, options.toy_sizes)) {
    keys.overlay(options.machine);
    const Scenario scenario = resolve(keys);
    points.push_back({fmt::format("attention {} {}", seed, points.size()),
                      scenario_row(scenario, keys),
                      [scenario, plan = options.plan](const Rig& rig) {
                        return timing_rows({}, time_job(rig, scenario, {plan}));
                      },
                      false, scenario});
  }
  return points;
}

}  // namespace ringcast::runtime
