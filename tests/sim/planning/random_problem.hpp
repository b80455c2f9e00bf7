#pragma once

#include <string>

#include "sim/support/random.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {

// The keys of a small problem, from launch-bound to compute-bound, on a cluster that may be faulty.
inline std::string random_problem(Random& random) {
  const auto pick = [&](std::initializer_list<const char*> options) {
    return std::data(options)[random.between(0, std::ssize(options) - 1)];
  };
  std::string text;
  for (const char* part :
       {pick({"cluster=dgx-h100", "cluster=dgx-h100", "cluster=pcie-l20", "cluster=dgx-a100"}),
        pick({"gpus=4", "gpus=6", "gpus=8", "gpus=12"}),
        pick({"gpus_per_node=2", "gpus_per_node=4", ""}),
        pick({"heads=8 kv_heads=2", "heads=12", "heads=32 kv_heads=8 tensor_parallel=2"}),
        pick({"tokens=3000", "tokens=24K", "tokens=96K", "tokens=384K"}),
        pick({"mask=causal", "mask=causal", "mask=full", "mask=causal_document samples=3",
              "mask=causal_sliding_window"}),
        pick({"", "", "nic_bandwidth=25Gb/s", "slow_gpus=1:0.7", "slow_gpus=3:1.5",
              "slow_links=nic0:10Gb/s"}),
        pick({"", "", "", "implementation=transformer-engine", "implementation=ring-flash-attn",
              "implementation=magi", "implementation=internevo"})}) {
    text += fmt::format("{} ", part);
  }
  return text;
}

}  // namespace ringcast::test
