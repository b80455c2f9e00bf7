#include "sim/costs/nccl.hpp"

#include "sim/costs/nccl_tuning.hpp"
#include "sim/result/collective.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

using Changes = std::map<std::string, double>;

// With round numbers, and no latencies or losses but `changes`, so that answers can be worked out
// by hand.
double micros(const std::string& text, CollectiveKind kind, Bytes size,
              const Changes& changes = {}) {
  Machine machine =
      resolve_machine(keys("nvlink_latency=0us nic_latency=0us pcie_latency=0us " + text));
  Changes values{
      {"nvlink_channel_GBps", 20}, {"network_channel_GBps", 10}, {"collective_channel_GBps", 50}};
  for (const char* name :
       {"start_us", "network_start_us", "peer_start_us", "network_peer_us", "post_us",
        "ring_post_us", "hop_scale", "network_hop_scale", "pipeline_fill"}) {
    values[name] = 0;
  }
  for (const char* name : {"nvlink", "network", "ring", "tree", "switch", "all_to_all"}) {
    values[fmt::format("{}_efficiency", name)] = 1;
  }
  for (const auto& [name, value] : changes) values.at(name) = value;
  auto profile = std::make_shared<Profile>(Profile::shipped("priors"));
  for (const auto& [name, value] : values) profile->set("nccl." + name, {value});
  machine.profile = profile;
  return 1e6 *
         time_collective(machine, Topology(machine.cluster, machine.gpus), kind, size).count();
}

double bus_gigabytes(const std::string& text, CollectiveKind kind, Bytes size,
                     const Changes& changes = {}) {
  return static_cast<double>(size.value) / micros(text, kind, size, changes) / 1e3 *
         bus_factor(kind, resolve_machine(keys(text)).gpus);
}

Method method_for(const std::string& text, CollectiveKind kind, Bytes size) {
  const Machine machine = resolve_machine(keys(text));
  const NcclCommunicator communicator =
      describe_communicator(machine.cluster, machine.nccl_minor, {0, 1, machine.gpus});
  return choose_method({machine.cluster, communicator, kind, size});
}

constexpr double kMiB = 1 << 20;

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

TEST_CASE("a send's network channels take turns at the proxy") {
  // A chunk of 131072 bytes takes 8 us alone, and 1 us more for each other channel.
  const Changes slow_proxy{{"network_channel_GBps", 16.384}, {"post_us", 1}};
  const auto [gpus, channels] = GENERATE(table<int, int>({{16, 4}, {64, 2}, {80, 1}}));
  CHECK_THAT(bus_gigabytes(fmt::format("gpus={} nccl_version=2.29", gpus), CollectiveKind::sendrecv,
                           mebibytes(32), slow_proxy),
             near(channels * 131.072 / (7 + channels), 1e-4));
}

TEST_CASE("Grace Blackwell doubles the network chunk from 2.29") {
  // Each has one channel to a peer.
  const auto [text, rate] = GENERATE(table<std::string, double>({
      {"cluster=gb200-nvl72 nccl_version=2.28", 8},
      {"cluster=gb200-nvl72 nccl_version=2.29", 16},
      {"cluster=dgx-b200 nccl_version=2.29", 8},
  }));
  CHECK_THAT(bus_gigabytes("gpus=288 " + text, CollectiveKind::sendrecv, mebibytes(32),
                           {{"network_channel_GBps", 8}}),
             near(rate, 1e-4));
}

TEST_CASE("an all-to-all pays for each peer, and for each chunk") {
  const auto time = [](Bytes block, const Changes& changes) {
    return micros("gpus=32", CollectiveKind::alltoall, block * 32, changes);
  };
  // Each GPU has 24 peers on other nodes, and 7 on its own.
  const double sending = 24 * kMiB / 50e3;
  CHECK_THAT(time(mebibytes(1), {{"network_peer_us", 10}, {"peer_start_us", 1}}),
             near(sending + 23 * 10 + 7, 1e-4));
  CHECK_THAT(time(mebibytes(1), {{"all_to_all_efficiency", 0.5}}), near(2 * sending, 1e-4));
  CHECK_THAT(time(Bytes{1024}, {{"post_us", 5}}), near(24 * 2 * 5, 1e-4));
}

TEST_CASE("NCCL's own estimates choose the algorithm and protocol") {
  using enum CollectiveKind;
  using enum Algorithm;
  using enum Protocol;
  const auto [text, kind, bytes, method] =
      GENERATE(table<std::string, CollectiveKind, double, Method>({
          // Over 79 steps, LL is rated at 101 us and 20.4 GB/s, LL128 at 183 us and 294 GB/s, and
          // Simple at 372 us and 384 GB/s. So they change at 1.8 MB and at 239 MB.
          {"gpus=80", all_gather, 1.7e6, {ring, ll}},
          {"gpus=80", all_gather, 1.9e6, {ring, ll128}},
          {"gpus=80", all_gather, 235e6, {ring, ll128}},
          {"gpus=80", all_gather, 245e6, {ring, simple}},
          // Four rings are split into eight, which lifts LL128 to 177 GB/s of 192: 292 MB.
          {"gpus=40 gpus_per_node=4", all_gather, 285e6, {ring, ll128}},
          {"gpus=40 gpus_per_node=4", all_gather, 300e6, {ring, simple}},
          {"gpus=80 nccl_without=ll128", all_gather, 100e6, {ring, simple}},
          // PAT: 211 us + 28 us. The LL ring: 322 us + 48 us.
          {"gpus=64 gpus_per_node=1", all_gather, 1e6, {pat, simple}},
          {"gpus=64 gpus_per_node=1 nccl_version=2.22", all_gather, 1e6, {ring, ll}},
          {"gpus=8", all_reduce, 1e9, {nvls, simple}},
          {"gpus=8 cluster=dgx-a100", all_reduce, 1e9, {ring, simple}},
          {"gpus=256 cluster=gh200", all_reduce, 64e6, {tree, simple}},
          {"gpus=256 cluster=gh200", all_reduce, 4e9, {ring, simple}},
      }));
  CAPTURE(text, bytes);
  CHECK(method_for(text, kind, Bytes{static_cast<std::int64_t>(bytes)}) == method);
}

TEST_CASE("a long ring pays for every hop and every post") {
  const auto time = [](int megabytes, const Changes& changes) {
    return micros("gpus=80", CollectiveKind::all_gather, mebibytes(megabytes), changes);
  };
  // With LL128, 79 steps each post four messages, however small.
  CHECK_THAT(time(4, {{"ring_post_us", 2}}), near(79 * 4 * 2, 1e-4));
  CHECK_THAT(time(32, {{"ring_post_us", 2}}), near(79 * 4 * 2, 1e-4));
  // Simple posts twice as many.
  CHECK_THAT(time(256, {{"ring_post_us", 10}}), near(79 * 8 * 10, 1e-4));
  const double sending = 1024 * kMiB * 79 / 80 / 400e3;
  CHECK_THAT(time(1024, {{"hop_scale", 1}, {"network_hop_scale", 2}}),
             near(sending + 8.4 + 70 * 3.4 + 2 * 9 * 14, 1e-4));
  // Sixteen channels of 20 GB/s carry less than eight NICs of 50.
  CHECK_THAT(time(1024, {{"collective_channel_GBps", 20}}), near(sending * 400 / 320, 1e-4));
}

TEST_CASE("a tree and NVLS fill their pipelines one round of chunks at a time") {
  const Changes filled{{"pipeline_fill", 1}};
  // A round is 16 chunks of 512 KiB. It crosses 6 local hops on 16 channels of 50 GB/s, and 11
  // more network hops on 4 NICs of 25.
  CHECK_THAT(micros("gpus=256 cluster=gh200", CollectiveKind::all_reduce, mebibytes(64), filled),
             near(2 * 64 * kMiB / 100e3 + 8 * kMiB * (6 / 800e3 + 11 / 100e3), 1e-4));
  // A round is 128 KiB for each of 16 channels and 8 heads, and crosses 2 more stages.
  CHECK_THAT(micros("gpus=8", CollectiveKind::all_reduce, mebibytes(2048), filled),
             near((2048 + 2 * 16) * kMiB * 9 / 8 / 450e3, 1e-4));
}

}  // namespace ringcast::test
