#include "sim/support/limits.hpp"
#include "tests/bench/peer_workloads.hpp"

int main(int argc, char** argv) {
  using namespace ringcast;
  try {
    if (argc != 3) throw InputError("usage: engine_bench ring|alltoall|skewed N");
    Settings arguments;
    arguments.set("pattern", argv[1]);
    arguments.set("n", argv[2]);
    const auto pattern = arguments.choice<bench::Pattern>("pattern").value();
    const auto most = pattern == bench::Pattern::ring ? limits::kGpus : limits::kAllToAllDegree;
    const auto ranks = static_cast<int>(arguments.count("n", 2, most).value());
    fmt::print("{} N={} simulated_ms={:.6f}\n", name_of(pattern), ranks,
               to_ms(bench::simulate_peer_workload(pattern, ranks)));
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "engine_bench: %s\n", error.what()));
    return 2;
  }
}
