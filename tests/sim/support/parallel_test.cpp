#include "sim/support/parallel.hpp"

#include <atomic>

#include "tests/catch.hpp"

namespace ringcast::test {

TEST_CASE("nested loops make every call once") {
  std::array<std::atomic<int>, 400> calls{};
  parallel_for(20, 0, [&](std::size_t outer) {
    parallel_for(20, 0, [&](std::size_t inner) { ++calls.at(outer * 20 + inner); });
  });
  CHECK(std::count(calls.begin(), calls.end(), 1) == 400);
}

TEST_CASE("a loop throws the failure of its lowest index, whatever the threads") {
  const auto fail_from_seven = [](std::size_t index) {
    if (index >= 7) throw std::runtime_error(std::to_string(index));
  };
  for (const int threads : {0, 1, 2, 64}) {
    CHECK_THROWS_WITH(parallel_for(100, threads, fail_from_seven), "7");
  }
}

TEST_CASE("no progress is reported after a report that throws") {
  int reports = 0;
  const auto interrupt = [&](std::size_t /*done*/, std::size_t /*all*/) {
    ++reports;
    throw std::runtime_error("stop");
  };
  CHECK_THROWS_WITH(parallel_for(
                        1000, 0, [](std::size_t /*index*/) {}, interrupt),
                    "stop");
  CHECK(reports == 1);
}

}  // namespace ringcast::test
