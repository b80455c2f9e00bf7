#include "sim/costs/nccl.hpp"

#include "sim/result/collective.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

// With round numbers and no start-up costs, so that rates can be worked out by hand.
double bus_gigabytes(const std::string& text, CollectiveKind kind, Bytes size) {
  Machine machine =
      resolve_machine(keys("nvlink_latency=0us nic_latency=0us pcie_latency=0us " + text));
  auto profile = std::make_shared<Profile>(Profile::shipped("priors"));
  for (const char* name :
       {"start_us", "network_start_us", "peer_start_us", "hop_scale", "network_hop_scale"}) {
    profile->set(fmt::format("nccl.{}", name), {0});
  }
  for (const char* name : {"nvlink", "network", "ring"})
    profile->set(fmt::format("nccl.{}_efficiency", name), {1});
  profile->set("nccl.nvlink_channel_GBps", {20});
  profile->set("nccl.network_channel_GBps", {10});
  machine.profile = profile;
  const Seconds time =
      time_collective(machine, Topology(machine.cluster, machine.gpus), kind, size);
  return static_cast<double>(size.value) / time.count() / 1e9 * bus_factor(kind, machine.gpus);
}

}  // namespace

TEST_CASE("one send gets only the channels that NCCL's rules give it") {
  const auto [text, megabytes, rate] = GENERATE(table<std::string, int, double>({
      {"gpus=8", 64, 4 * 20},   // 32 channels over 8 ranks,
      {"gpus=8", 128, 8 * 20},  // doubled while a share is over 16 MiB,
      {"gpus=8", 512, 450},     // until the link is full.
      {"gpus=4", 32, 8 * 20},
      {"gpus=16 nccl_version=2.29", 32, 4 * 10},
      {"gpus=64 nccl_version=2.29", 32, 2 * 10},
      {"gpus=32 nccl_version=2.27", 32, 2 * 10},
      {"gpus=64 nccl_version=2.27", 32, 1 * 10},
      {"gpus=64 nccl_version=2.18", 32, 2 * 10},
  }));
  CHECK_THAT(bus_gigabytes(text, CollectiveKind::sendrecv, mebibytes(megabytes)), near(rate, 1e-4));
}

TEST_CASE("a collective runs a ring through every NIC, at the pace of the slowest") {
  const auto [text, rate] = GENERATE(table<std::string, double>({
      {"gpus=32", 8 * 50},
      {"gpus=32 nics_per_node=2", 2 * 50},
      {"gpus=32 slow_links=nic5:10GB/s", 8 * 10},
      {"gpus=32 nvlink_bandwidth=175GB/s", 175 * 8 / 7.0},
      {"gpus=8", 450},
  }));
  CHECK_THAT(bus_gigabytes(text, CollectiveKind::all_gather, mebibytes(1024)), near(rate, 1e-4));
}

TEST_CASE("an all-to-all is bound by the NICs, pair by pair or summed at each port") {
  const int gpus = GENERATE(64, 128, 136, 256);
  CHECK_THAT(bus_gigabytes(fmt::format("gpus={}", gpus), CollectiveKind::alltoall, mebibytes(gpus)),
             near(50.0 * (gpus - 1) / (gpus - 8), 1e-4));
  // Each leaf's two nodes send all but 16 ranks' blocks through a quarter of their bandwidth.
  CHECK_THAT(bus_gigabytes(fmt::format("gpus={} nodes_per_leaf=2 oversubscription=4", gpus),
                           CollectiveKind::alltoall, mebibytes(gpus)),
             near(12.5 * (gpus - 1) / (gpus - 16), 1e-4));
}

}  // namespace ringcast::test
