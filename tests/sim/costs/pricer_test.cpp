#include "sim/costs/pricer.hpp"

#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

// A GPU that copies 1,000 bytes and computes 500,000 FLOPs in a nanosecond, with 2 us between
// kernels, under a host that takes 3 us to launch one.
class RoundPrices {
 public:
  RoundPrices() {
    machine_.cluster.gpu.memory_bandwidth = {2e12};
    machine_.cluster.gpu.peak = {1e15};
    auto profile = std::make_shared<Profile>(Profile::shipped("priors"));
    profile->set("gpu.copy_efficiency", {0.5});
    profile->set("gpu.matmul_efficiency", {0.5});
    profile->set("gpu.gap_us", {2});
    machine_.profile = profile;
  }

  Task of(const Section& section) {
    Batch batch;
    Pricer(machine_, declarations_).price(0, section, batch, totals_);
    return batch.tasks.back();
  }
  Task of(const Operation& operation) { return of(Section{{operation}, {}}); }
  Tick ticks_of(const auto& action) { return of(Operation(0, {}, action)).duration; }

  // 1,000 rows of 5 heads: a million bytes in bf16 with heads of 100.
  [[nodiscard]] View view(DataType type, std::int16_t dim = 100, std::int16_t heads = 5) const {
    return {&rows_, {}, 0, 1, heads, dim, type};
  }
  [[nodiscard]] const TokenSet* rows() const { return &rows_; }
  [[nodiscard]] const RankTotals& totals() const { return totals_; }

 private:
  Machine machine_ = resolve_machine(keys("gpus=4"));
  Declarations declarations_{{{"compute"}, {"urgent", true}}, {{"forward"}}, microseconds(3)};
  TokenSet rows_{Range{0, 1000}};
  RankTotals totals_;
};

}  // namespace

TEST_CASE("a kernel that only moves data costs its bytes, read and written, and a gap") {
  RoundPrices prices;
  const View half = prices.view(DataType::bf16);
  const View single = prices.view(DataType::fp32);
  const TokenSet quarter(Range{0, 250});
  CHECK(prices.ticks_of(Fill{half, false}) == 2000 + 1000);
  CHECK(prices.ticks_of(Move{half, single, prices.rows(), false}) == 2000 + 1000 + 2000);
  CHECK(prices.ticks_of(Move{half, single, &quarter, false}) == 2000 + 250 + 500);
  // A sum reads its target as well as writing it.
  CHECK(prices.ticks_of(Move{half, single, prices.rows(), true}) == 2000 + 1000 + 2 * 2000);
  CHECK(prices.ticks_of(Permute{half, half, 5, false}) == 2000 + 2 * 1000);
  // Both log-sum-exps, of 20,000 bytes each, are read, and one is written.
  const View lse = prices.view(DataType::fp32, 1);
  CHECK(prices.ticks_of(Merge{{single, lse}, {half, lse}, prices.rows()}) ==
        2000 + 1000 + 2 * 2000 + 3 * 20);
}

TEST_CASE("launches and efficiency are priced from the operation itself") {
  RoundPrices prices;
  Operation fill(0, {}, Fill{prices.view(DataType::bf16), false});
  fill.launches = 3;
  fill.efficiency = 0.25;
  CHECK(prices.of(fill).duration == 3 * 2000 + 4 * 1000);
  CHECK(prices.of(fill).host == 3 * 3000);
  fill.launches = 0;
  CHECK(prices.of(fill).kind == TaskKind::wait);
  CHECK(prices.of(fill).host == 0);
  CHECK(prices.ticks_of(Delay{microseconds(7)}) == 2000 + 7000);
}

TEST_CASE("a matrix product costs the longer of its arithmetic and its bytes") {
  RoundPrices prices;
  // 2e9 FLOPs take 4 us, and three matrices of 2 MB take 6.
  CHECK(prices.ticks_of(Matmul{1000, 1000, 1000}) == 2000 + 6000);
  // 128e9 FLOPs take 256 us, and three matrices of 32 MB take 96.
  CHECK(prices.ticks_of(Matmul{4000, 4000, 4000}) == 2000 + 256'000);
  // Of 0.2 + 0.2 + 2 MB, the product need not be written.
  CHECK(prices.ticks_of(Matmul{.rows = 1000, .inner = 100, .columns = 1000}) == 2000 + 2400);
  CHECK(prices.ticks_of(Matmul{
            .rows = 1000, .inner = 100, .columns = 1000, .reduces_product = true}) == 2000 + 400);
}

TEST_CASE("a latent expansion is the product of its rows and the heads' weights") {
  RoundPrices prices;
  using enum DataType;
  const Kv latent{prices.view(bf16, 500, 1), prices.view(bf16, 50, 1)};
  const Kv kv{prices.view(bf16, 150, 40), prices.view(bf16, 100, 40)};
  // 1,000 x 500 times 500 x 8,000 is 8e9 FLOPs, or 16 us. It reads 1.1 MB and 8 MB of weights, and
  // writes 20 MB.
  CHECK(prices.ticks_of(Expand{latent, kv, prices.rows(), 0, false}) == 2000 + 29'100);
}

TEST_CASE("memory is counted in the order of issue") {
  RoundPrices prices;
  prices.of(Section{{{0, {}, Allocate{0, {300}}},
                     {0, {}, Allocate{1, {500}}},
                     {0, {}, Release{0, {300}}},
                     {0, {}, Allocate{0, {100}}},
                     {0, {}, Wait{}}},
                    {}});
  CHECK(prices.totals().peak_memory.value == 800);
  CHECK(prices.totals().memory.value == 600);
}

TEST_CASE("a transfer takes its priority from its stream, and counts what crosses links") {
  RoundPrices prices;
  const Region all{0, {}, {4000}};
  const Collective reduce{CollectiveKind::all_reduce, DataType::bf16, {Group{0, 1, 4}}, all, all};
  CHECK_FALSE(prices.of(Operation(0, {}, reduce)).urgent);
  // A ring passes three of the four blocks on twice: to sum them, and to share the sums.
  CHECK(prices.totals().sent.value == 2 * 3000);
  CHECK(prices.of(Operation(1, {}, reduce)).urgent);
}

}  // namespace ringcast::test
