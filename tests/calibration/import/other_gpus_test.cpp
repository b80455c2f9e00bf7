#include "calibration/other_gpus.hpp"

#include "calibration/import/gpu_products.hpp"
#include "calibration/import/measurement_file.hpp"
#include "sim/support/shipped.hpp"
#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

// One kernel and one collective.
Measurements timed_on(std::string_view gpu) {
  Measurements read;
  parse_measurements(fmt::format("gpus,pass,op,bytes,time_ms,GPU name\n1,forward,,,2,{0}\n"
                                 "8,,all_reduce,1MiB,1,{0}\n",
                                 gpu),
                     "m.csv", {}, read);
  return read;
}

}  // namespace

TEST_CASE("A row stays only if it ran on the cluster's GPU") {
  const auto [device, ours, kept] = GENERATE(table<std::string, std::string, std::size_t>({
      {"NVIDIA H100 80GB HBM3", "H100", 2},
      {"h100-sxm5", "unknown GPU, priced as H100", 2},
      {"NVIDIA H100 PCIe", "H100", 0},
      {"NVIDIA H100 NVL", "H100", 0},
      {"NVIDIA H100 80GB HBM3 MIG 3g.40gb", "H100", 0},
      {"NVIDIA GH200 120GB", "H100", 0},
      {"NVIDIA GH200 480GB", "H200", 0},
      {"NVIDIA GH200 480GB", "GH200", 2},
      {"NVIDIA H200", "H20", 0},
      {"NVIDIA H20-3e", "H20", 0},
      {"NVIDIA GB200", "B200", 0},
      {"NVIDIA B300 SXM6 AC", "B300", 2},
      {"NVIDIA A100-SXM4-80GB", "A100", 2},
      {"NVIDIA A100-SXM4-40GB", "A100", 1},
      {"NVIDIA A100 80GB PCIe", "A100", 0},
      {"AMD Instinct MI300X", "H100", 0},
      {"AMD Instinct MI300X", "MI300X", 2},
      {"NVIDIA RTX PRO 6000 Blackwell Server Edition", "rtx-pro-6000", 2},
      {"NVIDIA Z900", "H100", 0},
      {"NVIDIA Z900", "z900", 2},
      {"NVIDIA Graphics Device", "GB200", 2},
      {"cuda:0", "H100", 2},
  }));
  INFO(device << " on " << ours);
  Cluster cluster = load_cluster({"cluster", "dgx-h100"});
  cluster.gpu.name = ours;
  Measurements read = timed_on(device);
  leave_out_other_gpus(read, cluster);
  CHECK(read.runs.size() + read.collectives.size() == kept);
  CHECK(read.runs.size() <= read.collectives.size());
  if (kept < 2) CHECK_THAT(read.notes.at(0), says(device) && says("dgx-h100 has " + ours));
}

TEST_CASE("A row without a cluster gets the shipped one of its GPU") {
  for (const std::string_view name : shipped_names("topologies")) {
    Measurements read = timed_on("NVIDIA " + load_cluster({"cluster", std::string(name)}).gpu.name);
    choose_clusters(read);
    CHECK(read.collectives.at(0).keys.find("cluster")->text == name);
  }
  Measurements smaller = timed_on("A100-SXM4-40GB");
  choose_clusters(smaller);
  CHECK(resolve_machine(smaller.runs.at(0).keys).cluster.gpu.memory == mebibytes(40 * 1024));

  Measurements unshipped = timed_on("NVIDIA L40S");
  choose_clusters(unshipped);
  CHECK(unshipped.runs.empty());
  CHECK_THAT(unshipped.notes.at(0), says("m.csv:2: 2 rows") && says("NVIDIA L40S"));

  Measurements mislabelled = timed_on("NVIDIA H200");
  mislabelled.runs[0].keys.set("cluster", "dgx-h100");
  choose_clusters(mislabelled);
  CHECK(mislabelled.runs.empty());
  CHECK(mislabelled.collectives.size() == 1);
}

TEST_CASE("A log's rows carry the GPU of its Rank lines or its JSON") {
  const auto log = [](std::string_view second) {
    Measurements read;
    parse_measurements(
        fmt::format("> $ mpirun ./all_reduce_perf\n> # nThread 1\n"
                    "> # Rank 0 Group 0 Pid 1 on a device 0 [0000:10:00] AMD Instinct MI300X\n"
                    "> # Rank 1 Group 0 Pid 2 on a device 1 [0000:20:00] {}\n"
                    "> 1000000 250000 float sum -1 10.0 100.00 100.00 0 10.0 100.00 100.00 0\n",
                    second),
        "run.log", {}, read);
    return read;
  };
  CHECK(log("AMD Instinct MI300X").collectives.at(0).gpu == "AMD Instinct MI300X");
  CHECK_THAT(log("AMD Instinct MI325X").notes.at(0), says("different kinds of GPU"));

  Measurements read;
  parse_measurements(R"($ cat all_reduce.json
{"config": {"ngpus": 2, "devices": [{"rank": 0, "hostname": "a", "device_info": "NVIDIA H20"}]},
 "results": [{"size": 1000000, "count": 250000, "type": "float", "redop": "sum",
              "out_of_place": {"time": 10.0, "alg_bw": 100.0, "bus_bw": 100.0}}]})",
                     "all_reduce.json", {}, read);
  CHECK(read.collectives.at(0).gpu == "NVIDIA H20");
}

}  // namespace ringcast::test
