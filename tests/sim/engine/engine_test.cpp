#include "tests/bench/peer_workloads.hpp"
#include "tests/catch.hpp"
#include "tests/sim/engine/scripted.hpp"

namespace ringcast::test {
namespace {

constexpr Bytes kHundredMicroseconds{45'000'000};  // At 450 GB/s; the latency adds 2.

double run_us(Scripted& script, const EngineOptions& options = {},
              Cluster cluster = bench::peer_cluster()) {
  cluster.gpu.sms = 100;
  return simulate(Topology(cluster, 2), script, options).time.count() * 1e6;
}

void send_to_rank_one(Scripted& script, const Task& task) {
  script.exchange(0, task, {{1, 0, kHundredMicroseconds}}, {});
  script.exchange(1, {.stream = task.stream}, {}, {{0, kHundredMicroseconds}});
}

}  // namespace

TEST_CASE("a kernel is slower only while a transfer holds SMs and memory bandwidth") {
  Scripted script(2);
  send_to_rank_one(script, {.stream = 1, .memory_share = 0.5F, .sms = 20});
  Task kernel = kernel_of(200);
  kernel.sm_share = 1;
  kernel.memory_share = 0.5F;
  script.add(0, kernel);
  // For 102 us it runs 1 + 20/80 + 0.5 x 0.5 = 1.5 times slower, and so loses 34.
  CHECK_THAT(run_us(script), near(234, 1e-5));
}

TEST_CASE("a transfer behind a running kernel waits for it unless it is urgent") {
  const bool urgent = GENERATE(true, false);
  Scripted script(2);
  script.add(0, kernel_of(200));
  send_to_rank_one(script, {.stream = 1, .urgent = urgent});
  CHECK_THAT(run_us(script), near(urgent ? 200 : 302, 1e-5));
}

TEST_CASE("even an urgent transfer waits for a persistent kernel, unless it was issued first") {
  const bool transfer_first = GENERATE(true, false);
  Scripted script(2);
  Task kernel = kernel_of(200);
  kernel.persistent = true;
  kernel.host = 1;
  if (!transfer_first) script.add(0, kernel);
  send_to_rank_one(script, {.stream = 1, .host = 1});
  if (transfer_first) script.add(0, kernel);
  CHECK_THAT(run_us(script), near(transfer_first ? 200 : 302, 1e-5));
}

TEST_CASE("a slow host paces short kernels") {
  Scripted script(2);
  Task kernel = kernel_of(3);
  kernel.host = 10'000;
  for (int i = 0; i < 5; ++i) script.add(0, kernel);
  CHECK_THAT(run_us(script), near(4 * 10 + 3, 1e-5));
}

TEST_CASE("rest shortens the next kernel, up to its boost") {
  const auto [boost, expected] =
      GENERATE(table<Tick, double>({{50'000, 302 - 30.6}, {10'000, 292}}));
  Scripted script(2);
  send_to_rank_one(script, {});
  Task kernel = kernel_of(200);
  kernel.boost = boost;
  script.add(0, kernel);
  CHECK_THAT(run_us(script, {.power_recovery = 0.3, .power_reserve = Seconds(1)}),
             near(expected, 1e-5));
}

TEST_CASE("a slow GPU stretches its kernels") {
  Cluster cluster = bench::peer_cluster();
  cluster.gpu_speeds[1] = 0.8;
  Scripted script(2);
  script.add(1, kernel_of(200));
  CHECK_THAT(run_us(script, {}, cluster), near(250, 1e-5));
}

TEST_CASE("a rank's time splits into waiting for its peer, transfer and its own kernel") {
  Scripted script(2);
  script.add(0, kernel_of(50));
  send_to_rank_one(script, {});
  script.add(1, kernel_of(7));
  const Breakdown parts = simulate(Topology(bench::peer_cluster(), 2), script).ranks[1].breakdown;
  const std::array expected{7.0, 0.0, 102.0, 50.0, 0.0};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    CHECK_THAT(parts.at(i).count() * 1e6, near(expected.at(i), 1e-5));
  }
}

TEST_CASE("a summed collective takes as long as its busiest link, or its slowest send") {
  const auto [limit, expected] = GENERATE(table<float, double>({{0, 302}, {100e9, 452}}));
  Scripted script(2);
  for (const int rank : {0, 1}) {
    const std::vector<Send> sends(rank == 0 ? 3 : 1, {1 - rank, rank, kHundredMicroseconds, limit});
    script.collective(rank, {.summed = true, .group = {0, 1, 2}}, sends);
  }
  CHECK_THAT(run_us(script), near(expected, 1e-5));
}

TEST_CASE("a deadlock says who waits for whom") {
  Scripted script(2);
  for (const int rank : {0, 1}) {
    script.exchange(rank, {}, {{1 - rank, rank, {8}}}, {});
    script.exchange(rank, {}, {}, {{1 - rank, {8}}});
  }
  CHECK_THROWS_WITH(
      run_us(script),
      says("rank 0 stream 0 waits to send to rank 1 and rank 1 stream 0 waits to send to rank 0"));
}

TEST_CASE("a message must be the size that its receiver expects") {
  Scripted script(2);
  script.exchange(0, {}, {{1, 0, {8}}}, {});
  script.exchange(1, {}, {}, {{0, {9}}});
  CHECK_THROWS_WITH(run_us(script), says("sends 8 bytes to rank 1, which expects 9"));
}

}  // namespace ringcast::test
