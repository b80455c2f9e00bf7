#include "sim/planning/plan.hpp"
#include "sim/planning/step.hpp"
#include "sim/planning/sweep.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

StepEstimate step_of(const std::string& problem) {
  return estimate_step(predict(scenario_of(problem))).value();
}

}  // namespace

TEST_CASE("a step's rates follow from its time") {
  const StepEstimate step =
      step_of("model=llama3-8b gpus=16 data_parallel=2 global_batch=6 tokens=64K");
  const double tokens = 6 * 65536;
  const double layers = 32 * (2 * 4096.0 * 4096 + 2 * 4096.0 * 1024 + 3 * 4096.0 * 14336);
  const double pairs = 6 * 65536.0 * 65537 / 2;
  const double flops = 6 * (layers + 128256.0 * 4096) * tokens + 3 * 32 * 4 * pairs * 32 * 128;
  CHECK_THAT(step.simulated->model_flops.value, near(flops));
  CHECK_THAT(*step.mfu, near(flops / step.time.count() / (16 * 989e12)));
  CHECK_THAT(step.gpu_hours_per_billion_tokens, near(1e9 / tokens * step.time.count() * 16 / 3600));
  CHECK_THAT(step.simulated->busiest().time.total().count(), near(step.time.count()));
  CHECK(step.low_time < step.time);
  CHECK(step.kinds.at(0).prediction.pairs_per_rank.size() == 8);
}

TEST_CASE("a step that fits only with narrower gradients says so") {
  const std::string problem =
      "model=llama3-8b framework=megatron gpus=8 context_parallel=1 recompute=none ";
  CHECK(step_of(problem + "tokens=1K").gradient_type == DataType::fp32);
  const StepEstimate tight = step_of(problem + "tokens=4K");
  CHECK(tight.fits);
  CHECK(tight.gradient_type == DataType::bf16);
  CHECK_THAT(tight.notes.at(0), says("gradient_dtype bf16"));
  CHECK_FALSE(step_of(problem + "tokens=4K gradient_dtype=fp32").fits);
}

TEST_CASE("the range allows for a full memory, and for an unknown host") {
  const std::string problem = "gpus=1 framework=transformers model=qwen2.5-14b layers=3 tokens=";
  const StepEstimate roomy = step_of(problem + "16K");
  const StepEstimate full = step_of(problem + "22624");
  CHECK(roomy.notes.empty());
  CHECK(roomy.high_time < 1.15 * roomy.time);
  REQUIRE(full.fits);
  CHECK_THAT(full.notes.at(0), says("--headroom 20%"));
  CHECK(full.high_time > 1.3 * full.time);

  // An H100 with 16 cores of its own took 445 ms.
  const StepEstimate offloaded = step_of(
      "gpus=1 framework=transformers model=qwen3-1.7b layers=8 tokens=8K offload=optimizer");
  CHECK(offloaded.low_time < Seconds(0.445));
}

TEST_CASE("a family whose layers save more than is counted says so") {
  const auto left_out = [](const std::string& more) {
    const std::string problem = R"(gpus=1 tokens=4K framework=transformers model={"model_type":)";
    return Json(step_of(problem + more).left_out).dump();
  };
  CHECK_THAT(left_out(R"("apertus"})"), says("may need more memory"));
  CHECK_THAT(left_out(R"("apertus"} compile=true)"), !says("may need more memory"));
  CHECK_THAT(left_out(R"("arcee"})"), !says("may need more memory"));
}

TEST_CASE("measurements replace the estimates") {
  const StepEstimate step =
      step_of("heads=8 tokens=8K layers=10 recompute=none other_time=2s other_memory=79.6GiB");
  const Prediction& layer = step.kinds.at(0).prediction;
  CHECK_THAT(step.time.count(), near(2 + 10 * layer.total.time.count()));
  CHECK(step.memory == parse_bytes("79.6GiB") + layer.total.peak_memory);
  CHECK(layer.fits);
  CHECK_FALSE(step_of("heads=8 tokens=8K other_memory=80GiB").fits);
  CHECK_FALSE(estimate_step(predict(scenario_of("heads=8 tokens=8K"))));
  CHECK_THROWS_WITH(scenario_of("heads=8 tokens=8K other_time=2s"), says("model or layers"));
  CHECK_THROWS_WITH(scenario_of("heads=8 tokens=8K other_memory=40"), says("unit"));
}

TEST_CASE("window layers are priced on their own, and never as a ring that refuses them") {
  const std::string problem = "model=gpt-oss-20b gpus=16 tokens=128K strategy=ring ";
  const StepEstimate own = step_of(problem + "layout=contiguous");
  REQUIRE(own.kinds.size() == 2);
  CHECK(own.kinds[0].layers == 12);
  CHECK(own.kinds[1].layers == 12);
  CHECK(own.kinds[1].least_sent == Bytes{127 * 8 * (64 + 64) * 2});
  CHECK(own.kinds[1].prediction.total.time ==
        predict(scenario_of(problem + "layout=contiguous window=127")).total.time);

  const StepEstimate engine = step_of(
      "model=gemma3-12b gpus=16 tokens=128K strategy=ring implementation=transformer-engine");
  CHECK(engine.kinds.at(1).prediction.scenario.job.split.strategy == Strategy::allgather);
  CHECK_THAT(engine.notes.at(0), says("cannot run the model's 40 window layers"));
}

TEST_CASE("window layers that no split can run are refused, not priced as full ones") {
  const std::string problem = "model=gemma3-12b tokens=64K implementation=yunchang gpus=";
  CHECK_THROWS_WITH(step_of(problem + "32"), says("40 window layers cannot run"));
  CHECK_THROWS_WITH(make_plan(keys(problem + "32")), says("40 window layers cannot run"));
  const SweepPoint point = evaluate_point(keys(problem + "32"), {}, false, 1);
  CHECK_FALSE(point.prediction);
  CHECK_THAT(point.reason, says("causal_sliding_window"));
  CHECK(step_of(problem + "8").kinds.at(1).prediction.scenario.job.split.ring == 1);

  // Only its all-gather takes a window, and that needs contiguous shards.
  const Plan plan =
      make_plan(keys("model=gemma3-12b tokens=64K implementation=ring-flash-attn gpus=4"));
  CHECK(plan.search.plans.at(0).scenario.job.split.layout == LayoutKind::contiguous);
}

TEST_CASE("window and chunked layers stop at the documents' edges") {
  const auto pairs = [](const std::string& problem) {
    return step_of(problem + " gpus=1").kinds.at(1).prediction.pairs_per_rank.at(0);
  };
  const auto triangle = [](double tokens) { return tokens * (tokens + 1) / 2; };
  CHECK(pairs("model=gpt-oss-20b documents=100,1000") == triangle(100) + triangle(128) + 872 * 128);
  CHECK(pairs("model=llama4-scout tokens=20000") == 2 * triangle(8192) + triangle(3616));
  CHECK(pairs("model=llama4-scout documents=5000,15000") ==
        triangle(5000) + triangle(3192) + triangle(8192) + triangle(3616));
}

TEST_CASE("every kind of layer takes the packs that it would draw alone") {
  for (const char* model : {"gemma3-12b", "llama4-scout"}) {
    for (const char* documents : {"pile", "longca"}) {
      const StepEstimate step = step_of(
          fmt::format("model={} documents={} gpus=2 tokens=32K samples=2", model, documents));
      const Prediction& other = step.kinds.at(1).prediction;
      const Scenario alone = resolve(settings_of(other.scenario));
      CHECK(other.scenario.packs.at(1).documents == alone.packs.at(1).documents);
      CHECK(other.total.time == predict(alone).total.time);
    }
  }
}

TEST_CASE("layers whose masks come to the same are one kind") {
  for (const char* problem : {"model=gemma3-12b tokens=1K", "model=llama4-scout tokens=8K",
                              "model=gemma3-12b tokens=8K window=99"}) {
    INFO(problem);
    const StepEstimate step = step_of(std::string(problem) + " gpus=1");
    REQUIRE(step.kinds.size() == 1);
    CHECK(step.kinds[0].layers == 48);
  }
}

TEST_CASE("each kind of layer has its own heads, unless the user gives them") {
  const ScratchFolder folder;
  const std::string problem =
      "gpus=1 tokens=4K model=" + folder.write("mimo.json", R"({"model_type": "mimo_v2_flash"})");
  const auto kv_heads = [](const StepEstimate& step, int kind) {
    return step.kinds.at(kind).prediction.scenario.job.shape.kv_heads;
  };
  CHECK(kv_heads(step_of(problem), 0) == 4);
  CHECK(kv_heads(step_of(problem), 1) == 8);
  CHECK(kv_heads(step_of(problem + " kv_heads=64"), 1) == 64);

  const Scenario alone = scenario_of(problem + " model_layer=1");
  CHECK(alone.job.shape.kv_heads == 8);
  CHECK(alone.job.mask.window == 128);
  CHECK_FALSE(estimate_step(predict(alone)));
  CHECK_THROWS_WITH(scenario_of(problem + " model_layer=48"), says("47"));
  CHECK_THROWS_WITH(
      scenario_of("model=" + folder.write("gemma.json", R"({"model_type": "gemma4"})") +
                  " tokens=4K implementation=yunchang"),
      says("up to 256, not 8:4 heads of 512"));
}

TEST_CASE("indexed attention computes its top keys, moves all of them, and scores every pair") {
  const ScratchFolder folder;
  const std::string problem =
      "layout=contiguous model=" + folder.write("config.json", R"({"model_type": "deepseek_v32"})");
  const Prediction split = predict(scenario_of(problem + " gpus=4 tokens=64K"));
  CHECK(split.scenario.job.split.strategy == Strategy::allgather);
  CHECK(split.pairs_per_rank.at(3) == 16384.0 * 2048);
  CHECK(split.forward.sent == Bytes{3 * 16384 * (576 + 512) * 2});
  CHECK_THAT(split.notes.at(0), says("priced as a window"));

  // Doubling the length doubles the attention and quadruples the scores.
  const auto forward = [&](const char* tokens) {
    return predict(scenario_of(problem + " gpus=1 tokens=" + tokens)).forward.time.count();
  };
  const double rate = 989e12 * split.scenario.machine.profile->at("gpu.matmul_efficiency").value;
  const double scores = 2.0 * 64 * 128 * (262144.0 * 262144 / 2) / rate;
  CHECK_THAT(forward("512K") - 2 * forward("256K"), near(2 * scores, 0.02));

  for (const char* refused :
       {"strategy=ring", "strategy=ulysses", "implementation=yunchang", "mask=full", "window=9"}) {
    CHECK_THROWS_WITH(scenario_of(problem + " gpus=4 tokens=64K " + refused), says("top 2048"));
  }
}

TEST_CASE("a library is offered only the splits that its sinks and recurrent layers allow") {
  const std::string engine = " tokens=64K implementation=transformer-engine gpus=";
  CHECK(scenario_of("model=gpt-oss-20b" + engine + "8").job.split.strategy == Strategy::ulysses);
  CHECK_THROWS_WITH(make_plan(keys("model=gpt-oss-20b" + engine + "32")), says("the nearest is 8"));
  for (const char* refused : {"strategy=ring", "kernel=fa3", "implementation=yunchang"}) {
    CHECK_THROWS_WITH(scenario_of("model=gpt-oss-20b" + engine + "8 " + refused), says("sinks"));
  }

  const ScratchFolder folder;
  const std::string hybrid =
      "model=" + folder.write("config.json", R"({"model_type": "qwen3_next"})");
  CHECK(scenario_of(hybrid + engine + "16").job.recurrent_heads == 16);
  CHECK_THROWS_WITH(make_plan(keys(hybrid + engine + "32")), says("16 key heads"));
  CHECK(step_of(hybrid + " tokens=64K gpus=32").kinds.at(0).layers == 12);
}

TEST_CASE("a latent payload sends 576 values a token for 5,120, and pays to expand them") {
  const std::string problem = "model=deepseek-v2-lite gpus=8 tokens=32K strategy=ring mla_payload=";
  const Prediction expanded = predict(scenario_of(problem + "expanded"));
  const Prediction latent = predict(scenario_of(problem + "latent"));
  CHECK(expanded.forward.sent == mebibytes(40) * 7);
  CHECK_THAT(static_cast<double>(latent.forward.sent.value), near(7 * 4.5 * (1 << 20), 1e-6));

  const auto seconds = [&](const std::string& rest) {
    return predict(scenario_of(problem + rest)).total.time;
  };
  const std::string slow = " gpus_per_node=1 nic_bandwidth=25Gb/s";
  CHECK(seconds("latent" + slow) < seconds("expanded" + slow) / 3);
  // On so slow a GPU, all that differs is 512 x 256 products for each key and head, four times
  // over.
  const std::string bare = " gpus=2 gpu_peak=10GFLOP/s";
  const double rate = 10e9 * latent.scenario.machine.profile->at("gpu.matmul_efficiency").value;
  CHECK_THAT((seconds("latent" + bare) - seconds("expanded" + bare)).count(),
             near(4 * 2.0 * 512 * 256 * 16 * (32768 * 0.875) / rate, 0.15));
  CHECK_THROWS_WITH(scenario_of("model=llama3-8b tokens=8K mla_payload=latent"),
                    says("deepseek-v3"));
}

}  // namespace ringcast::test
