#include "sim/planning/step.hpp"

#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

StepEstimate step_of(const std::string& problem) {
  return estimate_step(predict(scenario_of(problem))).value();
}

}  // namespace

TEST_CASE("a step is its attention layers and six FLOPs a parameter") {
  const std::string problem = "model=llama3-8b gpus=8 tokens=64K recompute=";
  const Prediction layer = predict(scenario_of(problem + "none"));
  const StepEstimate step = step_of(problem + "none");
  const double layers = 32 * (2 * 4096.0 * 4096 + 2 * 4096.0 * 1024 + 3 * 4096.0 * 14336);
  const double head = 128256.0 * 4096;
  const double rate =
      8 * 989e12 * layer.scenario.machine.profile->at("gpu.matmul_efficiency").value;
  CHECK_THAT(step.dense.count(), near(6 * (layers + head) * 65536 / rate));
  CHECK_THAT(step.time.count(), near((32 * layer.total.time + step.dense).count()));
  CHECK_THAT(step.gpu_hours_per_billion_tokens, near(1e9 / 65536 * step.time.count() * 8 / 3600));
  CHECK_THAT(static_cast<double>(step.state_memory.value), near(16 * (layers + 2 * head) / 8));

  const StepEstimate dense = step_of(problem + "dense");
  const StepEstimate full = step_of(problem + "full");
  CHECK_THAT((dense.time - step.time).count(), near(2 * layers * 65536 / rate));
  CHECK_THAT((full.time - dense.time).count(), near(32 * layer.forward.time.count()));
  CHECK(full.activation_memory.value == Index{2} * 8192 * (31 * 4096 + 4 * 4096 + 3 * 14336));
  CHECK(dense.activation_memory > full.activation_memory);
  CHECK(step.activation_memory > dense.activation_memory);
  CHECK(step_of(problem + "none tensor_parallel=4").tensor_parallel > Seconds{});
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

  const StepEstimate engine = step_of(problem + "implementation=transformer-engine");
  CHECK(engine.kinds.at(1).prediction.scenario.job.split.strategy == Strategy::allgather);
  CHECK_THAT(engine.notes.at(0), says("cannot run this split"));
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
