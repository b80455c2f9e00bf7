#include "tests/bench/peer_workloads.hpp"
#include "tests/catch.hpp"

namespace ringcast::test {

TEST_CASE("the engine gives SimGrid's simulated times") {
  using bench::Pattern;
  // From SimGrid 3.32 and 4.1, which agree.
  const auto [pattern, ranks, milliseconds] = GENERATE(table<Pattern, int, double>({
      {Pattern::ring, 8, 3.200},
      {Pattern::ring, 64, 42.994},
      {Pattern::ring, 96, 64.628},
      {Pattern::ring, 256, 172.803},
      {Pattern::alltoall, 8, 10.526},
      {Pattern::alltoall, 64, 14.708},
      {Pattern::alltoall, 96, 14.931},
      {Pattern::alltoall, 256, 15.211},
      {Pattern::skewed, 8, 10.703},
      {Pattern::skewed, 64, 15.089},
      {Pattern::skewed, 96, 15.297},
  }));
  CHECK_THAT(to_ms(bench::simulate_peer_workload(pattern, ranks)), near(milliseconds, 1e-4));
}

}  // namespace ringcast::test
