#include <cmath>

#include "calibration/calibrate.hpp"
#include "calibration/fit/least_squares.hpp"
#include "calibration/validation.hpp"
#include "sim/result/collective.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

constexpr const char* kRunColumns = "heads,kv_heads,gpus,tokens,strategy,pass,time_ms\n";

Seconds total_of(const std::string& text) {
  return predict(scenario_of("heads=64 kv_heads=8 " + text)).total.time;
}

// A row measured at `factor` times its prediction under the further keys.
std::string run_row(int gpus, const std::string& strategy, double factor,
                    const std::string& more = "") {
  const Seconds time =
      total_of(fmt::format("gpus={} tokens={} strategy={} {}", gpus, gpus * 4096, strategy, more));
  return fmt::format("64,8,{},{},{},total,{}\n", gpus, gpus * 4096, strategy, to_ms(time) * factor);
}

}  // namespace

TEST_CASE("a fit shrugs off an outlier, and leaves alone what the data does not determine") {
  // Times of 3 + 0.5 x, one of them ten times too long. The third number hardly matters.
  const std::vector<std::size_t> all{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  const LeastSquaresProblem problem{
      {{1, 1, 1, 0.01, 100, all}, {1, 1, 1, 0.01, 100, all}, {7, 7, 0.1, 0.01, 100, all}},
      std::vector(all.size(), 0.01),
      [](std::span<const double> p, std::span<const std::size_t> rows, bool /*rough*/) {
        std::vector<double> errors;
        for (const std::size_t row : rows) {
          const auto x = static_cast<double>(row * row);
          errors.push_back(
              std::log((p[0] + p[1] * x + 1e-4 * p[2]) / (3 + 0.5 * x) / (row == 5 ? 10 : 1)));
        }
        return errors;
      }};
  const Estimate estimate = solve_least_squares(problem);
  CHECK_THAT(estimate.values[0], near(3, 0.01));
  CHECK_THAT(estimate.values[1], near(0.5, 0.01));
  CHECK(estimate.values[2] == 7);
  CHECK(estimate.determined == std::vector{true, true, false});
}

TEST_CASE("a fit stops at a bound, says so, and lets the others make up for it") {
  // One time of a + b = 1 and one of a = 0.2, but a is at least 0.5.
  const LeastSquaresProblem problem{
      {{1, 1, 1, 0.5, 100, {0, 1}}, {1, 1, 1, 0.01, 100, {0}}},
      {0.01, 0.01},
      [](std::span<const double> p, std::span<const std::size_t> rows, bool /*rough*/) {
        std::vector<double> errors;
        for (const std::size_t row : rows)
          errors.push_back(std::log(row == 0 ? p[0] + p[1] : p[0] / 0.2));
        return errors;
      }};
  const Estimate estimate = solve_least_squares(problem);
  CHECK_THAT(estimate.values[0], near(0.5, 1e-6));
  CHECK_THAT(estimate.values[1], near(0.5, 0.02));
  CHECK(estimate.at_bound == std::vector{true, false});
}

TEST_CASE("the kernel model meets its targets on shapes that the fit did not see") {
  const ScratchFolder folder;
  // From the priors, since the shipped profile has seen these shapes.
  const std::string cluster = folder.write("fresh.yaml", "base: dgx-h100\ngpu_profile: priors\n");
  std::string text = read_text(source_path("calibration/measurements/h100/kernels.csv"));
  text.replace(text.find(",cluster,"), 9, ",info_cluster,");
  const Calibration calibration =
      calibrate({folder.write("kernels.csv", text)}, keys("cluster=" + cluster));
  const Calibration::Stage& kernels = calibration.stages.at(0);
  CHECK(kernels.held_out.count == 716);
  CHECK(kernels.held_out.median <= 0.02);
  CHECK(kernels.held_out.p95 <= 0.06);
  CHECK(kernels.before.median > 0.1);
}

TEST_CASE("small runs on a slower cluster sharpen the forecast for a large one") {
  const ScratchFolder folder;
  const std::string truth = "profile=" + folder.write("truth.json", R"({"format": 1, "parameters": {
      "gpu.job_speed": {"value": 0.85}, "nccl.network_channel_GBps": {"value": 6}}})");
  std::string rows = kRunColumns;
  for (const int gpus : {8, 16}) {
    for (const char* strategy : {"ring", "usp", "ulysses", "allgather"})
      rows += run_row(gpus, strategy, 1, truth);
  }
  const Calibration calibration =
      calibrate({folder.write("runs.csv", rows)}, keys("cluster=dgx-h100"));
  const std::string fitted =
      "profile=" + folder.write("fitted.json", calibration.profile.to_text());
  const std::string large = "gpus=96 tokens=768K ";
  CHECK(total_of(large) / total_of(large + truth) < 0.9);
  CHECK_THAT(total_of(large + fitted) / total_of(large + truth), near(1, 0.03));
  // What was timed directly stays as it was.
  CHECK(total_of("gpus=1 tokens=32K " + fitted) == total_of("gpus=1 tokens=32K"));
  for (const char* timed : {"cudnn.forward.efficiency", "nccl.network_channel_GBps"})
    CHECK_FALSE(calibration.profile.parameters().contains(timed));
}

TEST_CASE("rows that only a fault explains give no profile") {
  const ScratchFolder folder;
  const auto [factor, fault] = GENERATE(table<double, std::string>(
      {{3, ""}, {1, "slow_gpus=5:0.6"}, {0.6, "kernel=fa2 gpu_peak=4000TFLOP/s"}}));
  std::string rows = kRunColumns;
  for (const int gpus : {8, 16}) rows += run_row(gpus, "usp", factor, fault);
  CHECK_THROWS_WITH(calibrate({folder.write("runs.csv", rows)}, keys("cluster=dgx-h100")),
                    says("no profile was written") && says("runs.csv:2") && says("runs.csv:3"));
}

TEST_CASE("a few inexplicable rows are flagged, and the rest are fitted") {
  const ScratchFolder folder;
  std::string rows = kRunColumns + run_row(4, "usp", 2.5) + run_row(1, "usp", 3);
  for (const int gpus : {2, 8, 16}) rows += run_row(gpus, "usp", 1.05);
  const Calibration calibration =
      calibrate({folder.write("runs.csv", rows)}, keys("cluster=dgx-h100"));
  REQUIRE(calibration.flagged.size() == 2);
  CHECK_THAT(calibration.flagged[0].reason, says("3.0 times slower") && says("power limit"));
  CHECK_THAT(calibration.flagged[1].place, says("runs.csv:2"));
  CHECK(calibration.stages.at(0).fitted.worst < 0.02);
}

TEST_CASE("a log that is far slower than the cluster's links is refused") {
  const ScratchFolder folder;
  // 15 GB/s of bus bandwidth, as over PCIe.
  const std::string rows = "gpus,op,bytes,time_ms\n8,all_gather,256M,15.7\n8,all_gather,1G,62.6\n";
  CHECK_THROWS_WITH(calibrate({folder.write("nccl.csv", rows)}, keys("cluster=dgx-h100")),
                    says("no profile was written") && says("NVLink"));
}

TEST_CASE("a slow call is flagged only if it is large enough to show the links' speed") {
  const ScratchFolder folder;
  const Machine machine = resolve_machine(keys("gpus=16"));
  std::string rows = "gpus,op,bytes,time_ms\n";
  for (int megabytes = 1; megabytes <= 4096; megabytes *= 2) {
    const Seconds time =
        predict_collective(machine, CollectiveKind::all_gather, mebibytes(megabytes)).time;
    const int slower = megabytes == 4 || megabytes == 512 ? 3 : 1;
    rows += fmt::format("16,all_gather,{}MiB,{}\n", megabytes, to_ms(time) * slower);
  }
  const Calibration calibration =
      calibrate({folder.write("nccl.csv", rows)}, keys("cluster=dgx-h100"));
  REQUIRE(calibration.flagged.size() == 1);
  CHECK_THAT(calibration.flagged[0].place, says("nccl.csv:11"));
}

TEST_CASE("a slow proxy is found, though the shipped one hides behind the bytes") {
  const ScratchFolder folder;
  const auto slow = folder.write("slow.json", R"({"format": 2, "parameters": {
      "nccl.ring_post_us": {"value": 8}}})");
  std::string rows = "gpus,op,bytes,time_ms\n";
  for (const int gpus : {16, 32}) {
    const Machine machine =
        resolve_machine(keys(fmt::format("cluster=dgx-a100 gpus={} profile={}", gpus, slow)));
    for (int megabytes = 4; megabytes <= 4096; megabytes *= 2) {
      const Seconds time =
          predict_collective(machine, CollectiveKind::all_gather, mebibytes(megabytes)).time;
      rows += fmt::format("{},all_gather,{}MiB,{}\n", gpus, megabytes, to_ms(time));
    }
  }
  const Calibration calibration =
      calibrate({folder.write("nccl.csv", rows)}, keys("cluster=dgx-a100"));
  CHECK_THAT(calibration.profile.at("nccl.ring_post_us").value, near(8, 0.03));
}

TEST_CASE("a user's profile carries its timings' domain and errors into results") {
  const ScratchFolder folder;
  const std::string own = "cluster=" + folder.write("c.yaml", "base: dgx-h100\ngpu: X1\n");
  std::string rows = kRunColumns;
  for (int batch = 0; batch < 12; ++batch) {
    const std::string tokens = std::to_string(16384 + 1024 * batch);
    const double time = to_ms(total_of("gpus=1 tokens=" + tokens)) * (batch % 3 == 0 ? 1.2 : 1);
    rows += fmt::format("64,8,1,{},usp,total,{}\n", tokens, time);
  }
  const Calibration calibration = calibrate({folder.write("k.csv", rows)}, keys(own));
  const auto predicted = [&](const std::string& more) {
    return predict(scenario_of(fmt::format("{} gpus=1 heads=64 kv_heads=8 {} profile={}", own, more,
                                           folder.write("p.json", calibration.profile.to_text()))));
  };
  const Prediction inside = predicted("tokens=20K");
  CHECK(inside.evidence.at(0).basis == Basis::measured);
  // A third of the rows are a fifth slower, which the shipped 6% would not hold.
  CHECK(inside.total.high_time / inside.total.time > 1.15);
  CHECK(predicted("tokens=1M").evidence.at(0).basis == Basis::extrapolated);
  CHECK(predicted("tokens=20K kernel=fa2").evidence.at(0).basis == Basis::assumed);
}

TEST_CASE("NCCL is current, except in rows that do not say and in a profile fitted to them") {
  const ScratchFolder folder;
  const std::string library = "implementation=transformer-engine";
  const std::string job = "heads=8 tokens=8K " + library;
  CHECK(scenario_of(job).machine.nccl_minor == 29);
  const std::string rows = kRunColumns + run_row(32, "ring", 1, library + " nccl_version=2.27");
  const Calibration calibration =
      calibrate({folder.write("runs.csv", rows)}, keys("cluster=dgx-h100 " + library));
  CHECK(calibration.stages.at(0).before.worst < 1e-6);
  CHECK_THAT(list_words(calibration.notes), says("2.27 for transformer-engine"));
  const std::string profile = " profile=" + folder.write("p.json", calibration.profile.to_text());
  CHECK(scenario_of(job + profile).machine.nccl_minor == 27);
}

TEST_CASE("validation scores each row, and the plan that we would have picked") {
  const ScratchFolder folder;
  const double usp_over_ring =
      total_of("gpus=32 tokens=128K strategy=usp") / total_of("gpus=32 tokens=128K strategy=ring");
  const std::string rows = kRunColumns + run_row(32, "usp", 1.25) +
                           run_row(32, "ring", usp_over_ring) + run_row(8, "usp", 1);
  const Validation validation = validate({folder.write("runs.csv", rows)}, {});
  CHECK_THAT(validation.rows[0].error(), near(-0.2, 1e-6));
  CHECK_THAT(validation.summary.median, near(0.2, 1e-6));
  CHECK(validation.groups.size() == 2);
  REQUIRE(validation.choices.size() == 1);
  CHECK_THAT(validation.choices[0].regret, near(0.25, 1e-6));
  CHECK(validation.rows[2].flag.empty());
}

TEST_CASE("Megatron-Bridge 2667: a rate past the hardware's peak is flagged, and never fitted") {
  const ScratchFolder folder;
  const std::string path = folder.write(
      "runs.csv",
      "cluster,gpus,heads,tokens,pass,tflops_per_gpu\ndgx-h200,16,64,128K,total,1937\n");
  CHECK_THAT(validate({path}, {}).rows[0].flag,
             says("1937 TFLOP/s a GPU beats the H200's peak of 989"));
  CHECK_THROWS_WITH(calibrate({path}, keys("cluster=dgx-h200")), says("impossible"));
}

TEST_CASE("a run far slower than predicted is flagged with its likely cause") {
  const ScratchFolder folder;
  const std::string path = folder.write("runs.csv", kRunColumns + run_row(32, "ring", 6));
  CHECK_THAT(validate({path}, {}).rows[0].flag, says("6.0 times slower") && says("not sockets"));
}

}  // namespace ringcast::test
