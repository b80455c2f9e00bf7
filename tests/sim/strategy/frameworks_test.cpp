// The mechanisms that PyTorch and the frameworks on it add, against hand arithmetic.
#include "sim/result/prediction.hpp"
#include "sim/schedule/verifier/verifier.hpp"
#include "sim/workload/block_dealing.hpp"
#include "tests/catch.hpp"
#include "tests/sim/oracle.hpp"

namespace ringcast::test {
namespace {

Prediction prediction_of(const std::string& text) { return predict(scenario_of(text)); }

}  // namespace

TEST_CASE("ptrr deals the heaviest blocks first, and turns round after each round") {
  // With blocks of one token, documents of 6 and 2 give the loads 1 2 3 4 5 6 1 2. The order is
  // 5 4 3 2 1 7 0 6, and it goes to the shards 0 1 1 0 0 1 1 0.
  const Mask mask({MaskKind::causal_document, 8, 8}, {{6, 2}}, 1);
  const std::vector<Runs> dealt = deal_blocks(mask.slices(), 8, 1, 2);
  CHECK(tokens_of(dealt[0]) == std::vector<Index>{1, 2, 5, 6});
  CHECK(tokens_of(dealt[1]) == std::vector<Index>{0, 3, 4, 7});
}

TEST_CASE("head-tail over a whole pack leaves documents unbalanced") {
  // Rank 0 has the first document, and the second's last block, which sees two earlier ones. Rank 1
  // has the second's first two blocks.
  constexpr double kTriangle = 128.0 * 129 / 2;
  constexpr double kSquare = 128.0 * 128;
  const Prediction prediction = prediction_of(
      "implementation=torchtitan gpus=2 heads=1 mask=causal_document documents=128,384");
  CHECK(prediction.pairs_per_rank ==
        std::vector{2 * kTriangle + 2 * kSquare, 2 * kTriangle + kSquare});
}

TEST_CASE("the frameworks send the blocks that their sources do") {
  // Of four ranks, each sends three KV blocks in a gather or round a ring. A block in fp32 counts
  // twice, and dKV takes four hops round a ring.
  const auto [text, backward_blocks] = GENERATE(table<std::string, int>({
      {"implementation=pytorch strategy=ring", 3 + 2 * 4},
      {"implementation=pytorch strategy=allgather", 3 + 2 * 4},
      {"implementation=diffusers strategy=ring mask=full", 3 + 2 * 4},
      {"implementation=pytorch kernel=flex", 3},
      {"implementation=torchtitan implementation_version=0.3", 3},
      {"implementation=torchtitan", 2 * 3},
  }));
  const Prediction prediction = prediction_of("gpus=4 tokens=32K heads=8 " + text);
  CHECK(prediction.forward.sent == mebibytes(32) * 3);
  CHECK(prediction.backward->sent == mebibytes(32) * backward_blocks);
}

TEST_CASE("PyTorch's peak memory is near what its allocator reported") {
  // In MiB on the fullest rank, from the trace cases of tests/launch/cases.txt.
  const auto [strategy, forward, backward] =
      GENERATE(table<std::string, int, int>({{"ring", 772, 1075}, {"allgather", 804, 1139}}));
  const Prediction prediction = prediction_of(
      "implementation=pytorch gpus=4 tokens=64K heads=16 kv_heads=4 kernel=fa2 strategy=" +
      strategy);
  const auto in_mebibytes = [](Bytes size) { return static_cast<double>(size.value) / (1 << 20); };
  CHECK_THAT(in_mebibytes(prediction.forward.peak_memory), near(forward, 0.02));
  CHECK_THAT(in_mebibytes(prediction.backward->peak_memory), near(backward, 0.02));
}

TEST_CASE("uneven heads take as long as the busiest rank's share") {
  // Twenty heads on eight ranks are four shares of 3 and four of 2.
  const std::string text = "implementation=deepspeed gpus=8 tokens=64K ";
  const Prediction uneven = prediction_of(text + "heads=20");
  CHECK_THAT(uneven.total.time / prediction_of(text + "heads=24").total.time, near(1, 0.05));
  // A head of a rank's tokens is 2 MiB. A rank with 3 sends 17 of each of Q, K and V, and returns
  // its 3 to seven others. A rank with 2 sends 3 x 18 + 14, which is less.
  CHECK(uneven.forward.sent == mebibytes(2) * (3 * 17 + 3 * 7));
}

TEST_CASE("uneven heads and shards of several blocks pass the verifier") {
  const std::string text =
      GENERATE("implementation=deepspeed gpus=3 heads=4 tokens=37 batch=2",
               "implementation=deepspeed gpus=4 heads=14 kv_heads=7 tokens=5",
               "implementation=pytorch gpus=3 heads=2 layout=ptrr documents=700,90,500",
               "implementation=torchtitan gpus=2 heads=2 layout=ptrr documents=700,90,500",
               "implementation=torchtitan gpus=2 heads=2 layout=zigzag documents=700,90,500");
  CAPTURE(text);
  const Scenario scenario = scenario_of(text);
  CHECK_NOTHROW(verify(*make_schedule(scenario.job, scenario.packs[0]), scenario.job.shape));
}

TEST_CASE("an inference library has only the forward pass") {
  const Prediction prediction = prediction_of("implementation=xdit gpus=8 heads=24 tokens=64K");
  CHECK_FALSE(prediction.backward);
  CHECK(prediction.total.time == prediction.forward.time);
}

TEST_CASE("Accelerate runs PyTorch or DeepSpeed, and says why a mask is refused") {
  const std::string text = "gpus=8 heads=32 kv_heads=8 tokens=64K implementation=";
  const auto [library, strategy] = GENERATE(table<std::string, std::string>(
      {{"pytorch", "allgather"}, {"pytorch", "ring"}, {"deepspeed", "ulysses"}}));
  CHECK(prediction_of(text + "accelerate strategy=" + strategy).total.time ==
        prediction_of(text + library + " strategy=" + strategy).total.time);
  CHECK_THROWS_WITH(scenario_of(text + "accelerate strategy=ring mask=causal_document"),
                    says("forces a causal mask"));
}

}  // namespace ringcast::test
