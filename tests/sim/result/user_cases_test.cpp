#include "sim/planning/launch.hpp"
#include "sim/result/prediction.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

// Problems that people met when running context parallelism, from the threads named.
namespace ringcast::test {
namespace {

Prediction predicted(const std::string& text) { return predict(scenario_of(text)); }

std::vector<int> legal_ulysses_degrees(const std::string& text) {
  std::vector<int> legal;
  for (int gpus = 1; gpus <= 40; ++gpus) {
    try {
      legal.push_back(
          scenario_of(fmt::format("strategy=ulysses gpus={} {}", gpus, text)).job.split.ulysses);
    } catch (const InputError&) {
      continue;
    }
  }
  return legal;
}

}  // namespace

TEST_CASE("verl 1226: which Ulysses degrees are legal depends on the library") {
  const std::string qwen = "heads=40 kv_heads=8 tokens=64K ";
  CHECK(legal_ulysses_degrees(qwen) == std::vector{1, 2, 4, 8, 40});
  CHECK(legal_ulysses_degrees(qwen + "implementation=transformer-engine") ==
        std::vector{1, 2, 4, 8});
  const Split split = scenario_of(qwen + "gpus=16").job.split;
  CHECK((split.ulysses == 8 && split.ring == 2));
}

TEST_CASE("torchtitan 1283: expanded GQA sends four times as much, and a ring P / 5 of Ulysses") {
  const std::string llama = "heads=32 tokens=64K gpus=8 ";
  const Bytes ring = predicted(llama + "kv_heads=8 strategy=ring").forward.sent;
  CHECK(ring.value == std::int64_t{7} * 8192 * 4096);
  CHECK(predicted(llama + "kv_heads=32 strategy=ring").forward.sent == ring * 4);
  CHECK(predicted(llama + "kv_heads=8 strategy=ulysses").forward.sent * 8 == ring * 5);
}

TEST_CASE("TransformerEngine 1930: each document is padded up, never rounded down") {
  const Prediction seven = predicted("heads=1 gpus=2 strategy=ring documents=7");
  CHECK(seven.padded_tokens == 8);
  CHECK(seven.pairs_per_rank[0] + seven.pairs_per_rank[1] == 28);
  CHECK(predicted("heads=1 gpus=8 strategy=ring documents=137,2041,89").padded_tokens ==
        144 + 2048 + 96);
}

TEST_CASE("PyTorch 189902: equal tokens are not equal work") {
  const std::string text = "heads=1 gpus=2 strategy=ring documents=4,12 ";
  CHECK_THAT(predicted(text + "layout=contiguous").imbalance, near(68.0 / 44));
  CHECK_THAT(predicted(text).imbalance, near(1));
}

TEST_CASE("Megatron-LM 1160: a window needs 128 tokens, which a library refuses or far exceeds") {
  const std::string text = "heads=64 kv_heads=8 head_dim=64 tokens=64K gpus=8 window=128 ";
  const Bytes token{std::int64_t{2} * 8 * 64 * 2};
  CHECK(predicted(text + "strategy=allgather layout=contiguous").forward.sent == token * 128);
  const std::string engine = text + "implementation=transformer-engine kernel=fa3 ";
  CHECK(predicted(engine + "strategy=allgather").forward.sent == token * 7 * 8192);
  CHECK_THROWS_WITH(predicted(engine + "strategy=ring"),
                    says("transformer-engine's ring runs only"));
}

TEST_CASE("long-context-attention 88: USP 2 x 2 moves 4/3 of Ulysses' bytes, and loses on PCIe") {
  const std::string text =
      "cluster=pcie-l20 gpus=4 heads=40 batch=40 tokens=1024 mask=full implementation=yunchang ";
  const Prediction usp = predicted(text + "ulysses=2");
  const Prediction ulysses = predicted(text + "strategy=ulysses");
  CHECK(usp.forward.sent * 3 == ulysses.forward.sent * 4);
  CHECK(usp.forward.time > ulysses.forward.time);
}

TEST_CASE("TransformerEngine 1552: keys and values of different sizes travel at their own sizes") {
  CHECK(predicted("heads=16 head_dim=192 v_head_dim=128 tokens=32K gpus=8 strategy=ring")
            .forward.sent == mebibytes(40) * 7);
}

TEST_CASE("TransformerEngine 952: keeping every block makes memory grow with the ring") {
  const std::string text = "heads=8 kv_heads=8 head_dim=256 tokens=1M gpus=8 strategy=ring ";
  const Bytes gibibyte = mebibytes(1024);  // One block, and twice each of q and out.
  const Bytes kept =
      predicted(text + "implementation=transformer-engine implementation_version=2.8")
          .forward.peak_memory;
  CHECK(kept > gibibyte * 3 / 2 + gibibyte * 8);
  // The inputs, two blocks, an fp32 sum and one partial output, and their log-sum-exps,
  // with the copy of one that cuDNN writes.
  CHECK(predicted(text).forward.peak_memory == gibibyte * 5 + mebibytes(12));
}

TEST_CASE("Megatron-LM 1025: attention fits where a dense mask would take 16 GiB") {
  const Prediction prediction = predicted(
      "cluster=dgx-a100 gpus=4 heads=16 head_dim=8 tokens=128K implementation=transformer-engine");
  CHECK(prediction.total.peak_memory < mebibytes(256));
  CHECK(prediction.notes.empty());
  CHECK_THAT(list_words(launch_settings(prediction.scenario, nullptr).notes),
             says("dense mask") && says("16 GiB"));
}

}  // namespace ringcast::test
