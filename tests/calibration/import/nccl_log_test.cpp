#include "calibration/import/nccl_log.hpp"

#include "tests/catch.hpp"
#include "tests/helpers.hpp"

namespace ringcast::test {
namespace {

const std::string kLogColumns =
    "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n";
// 1e8 bytes in 1000 us are 100 GB/s. The bus factors are those of four ranks.
const std::string kAllReduceRow =
    "100000000 25000000 float sum -1 1000.0 100.00 150.00 0 500.0 200.00 300.00 0\n";
const std::string kAllGatherRow =
    "100000000 6250000 float none -1 1000.0 100.00 75.00 0 500.0 200.00 150.00 0\n";
const std::string kAllToAllRow =
    "100000000 6250000 float none -1 1000.0 100.00 75.00 0 500.0 200.00 150.00 N/A\n";
const std::string kSendRecvRow =
    "100000000 25000000 float sum -1 1000.0 100.00 100.00 0 500.0 200.00 200.00 N/A\n";

// One rank for each letter, on the host of that name.
std::string log_heading(std::string_view hosts) {
  std::string text = "# nThread 1 nGpus 1 minBytes 8\n";
  for (std::size_t rank = 0; rank < hosts.size(); ++rank) {
    text += fmt::format("#  Rank {} Group 0 Pid 7 on 9{} device {} [0x1b] H100\n", rank,
                        hosts[rank], std::count(hosts.begin(), hosts.begin() + rank, hosts[rank]));
  }
  return text + kLogColumns;
}

Measurements read_log(const std::string& text, const std::string& file = "run.log",
                      std::optional<CollectiveKind> op = {}) {
  Measurements read;
  REQUIRE(is_nccl_log(text));
  parse_nccl_log(strip_pasting(text), file, op, read);
  return read;
}

std::string summary_of(const Measurements& read) {
  std::string text;
  for (const CollectiveMeasurement& row : read.collectives) {
    text += fmt::format("{} {}B {:g}ms", name_of(row.kind), row.size.value, to_ms(row.time));
    for (const auto& [key, setting] : row.keys.all())
      text += fmt::format(" {}={}", key, setting.text);
    text += ";";
  }
  return text;
}

const std::string kTwoByTwo = "all_reduce 100000000B 1ms gpus=4 gpus_per_node=2;";

}  // namespace

TEST_CASE("A log's tests are read in turn, and those that are not modelled are noted") {
  const Measurements read = read_log(
      "# nccl-tests version 2.18.3 nccl-headers=22801 nccl-library=22902\n"
      "# Collective test starting: all_reduce_perf\n" +
      log_heading("aabb") + "0 0 float sum -1 9.0 0.00 0.00 0 9.0 0.00 0.00 0\n" + kAllReduceRow +
      "# Collective test concluded: all_reduce_perf\n=== hypercube_perf ===\n" +
      log_heading("aabb") + kSendRecvRow + "+ srun ./build/alltoall_perf -b 8\n" +
      log_heading("aaaa") + kAllToAllRow);
  CHECK(summary_of(read) ==
        "all_reduce 100000000B 1ms gpus=4 gpus_per_node=2 nccl_version=2.29.2;"
        "alltoall 100000000B 1ms gpus=4 gpus_per_node=4 nccl_version=2.29.2;");
  CHECK(read.collectives.at(0).place == "run.log:10");
  CHECK(read.notes ==
        std::vector<std::string>{"run.log:13: left out hypercube: ringcast does not model it"});
}

TEST_CASE("A row is read through launchers' labels, NCCL's messages and older columns") {
  const std::string rows = GENERATE(
      as<std::string>(),
      " 0: 100000000 25000000 float sum -1 1000.0 100.00 150.00 N/A 500.0 200.00 300.00 N/A\n",
      "[1,0]<stdout>: 100000000 25000000 float sum -1[1,0]<stdout>: 1000.0 100.00 150.00 "
      "0[1,0]<stdout>: 500.0 200.00 300.00 0\n",
      "100000000 25000000 float sum -19a:7:7 [0] NCCL INFO AllReduce: 8 Bytes\n"
      "9b:7:7 [1] NCCL INFO AllReduce: 8 Bytes\n"
      " 1000.0 100.00 150.00 09a:7:7 [0] NCCL INFO AllReduce: 8 Bytes\n 500.0 200.00 300.00 0\n");
  CHECK(summary_of(read_log(log_heading("aabb") + rows, "AllReduce.txt")) == kTwoByTwo);
  CHECK(summary_of(read_log(
            "# size count type time algbw busbw error time algbw busbw error\n"
            "100000000 6250000 float 1000.0 100.00 75.00 1e-07 500.0 200.00 150.00 1e-07\n",
            "all-gather.log")) == "all_gather 100000000B 1ms gpus=4;");
}

TEST_CASE("An unnamed collective comes from the file's name or --op, and must fit the columns") {
  const std::string log = log_heading("aabb") + kAllReduceRow;
  CHECK(summary_of(read_log(log, "run.log", CollectiveKind::all_reduce)) == kTwoByTwo);
  CHECK(summary_of(read_log(log, "all_reduce.log", CollectiveKind::alltoall)) == kTwoByTwo);
  CHECK_THROWS_WITH(read_log(log), says("fit all_reduce; give --op"));
  CHECK_THROWS_WITH(read_log(log, "sendrecv.log"), says("name says sendrecv"));
  CHECK_THROWS_WITH(read_log(log, "run.log", CollectiveKind::all_gather), says("--op says"));
  CHECK_THROWS_WITH(read_log(log_heading("aabb") + kAllToAllRow, "all_gather.log"),
                    says("fit alltoall;"));
  CHECK_THROWS_WITH(read_log(log_heading("aabb") + kAllGatherRow, "reduce_scatter.log"),
                    says("fit alltoall or all_gather"));
  CHECK_THROWS_WITH(read_log(log_heading("aaaabbbb") + kAllReduceRow, "all_reduce.log"),
                    says("no modelled collective"));
}

TEST_CASE("A log gives only the keys that it determines") {
  CHECK(summary_of(read_log(kLogColumns + kAllReduceRow, "all_reduce.log")) ==
        "all_reduce 100000000B 1ms gpus=4;");
  CHECK(summary_of(read_log(kLogColumns + kSendRecvRow, "sendrecv.log")) ==
        "sendrecv 100000000B 1ms;");
  CHECK(summary_of(read_log(
            "# Rank 3 Group 0 Pid 7 on b device 1 [0x01] GB200\n" + kLogColumns + kAllReduceRow,
            "all_reduce.log")) == kTwoByTwo);
  CHECK(summary_of(read_log(log_heading("abcd") +
                                "a:7:7 [0] NCCL INFO comm 0x1 nNodes 2 localRanks 2 MNNVL 0\n" +
                                kAllReduceRow,
                            "all_reduce.log")) == kTwoByTwo);
}

TEST_CASE("The bandwidth columns overrule a stray Rank line, and a note says so") {
  const Measurements read =
      read_log("# Rank 5 Group 0 Pid 7 on c device 1 [0x01] GB200\n" + kLogColumns + kAllReduceRow,
               "all_reduce.log");
  CHECK(summary_of(read) == kTwoByTwo);
  CHECK_THAT(read.notes.at(0), says("lists rank 5"));
}

TEST_CASE("Rows and tests that would mislead a fit are left out with the reason") {
  const auto [log, reason] = GENERATE(table<std::string, std::string>(
      {{log_heading("aabb") +
            "100000000 25000000 float sum -1 1000.0 100.00 100.00 3 500.0 200.00 200.00 N/A\n",
        "failed validation"},
       {log_heading("aabb") + kSendRecvRow + "# Out of bounds values : 2 FAILED\n",
        "failed validation"},
       {log_heading("aabb") + "100000000 25000000 float sum -1 10.0 100.00 100.00 0\n", "disagree"},
       {log_heading("aabb") + "100000000 25000000 float none 0 1000.0 100.00 100.00 0\n", "root"},
       {log_heading("aaab") + kSendRecvRow, "different numbers"},
       {log_heading("abab") + kSendRecvRow, "consecutive ranks"},
       {log_heading("a") + kSendRecvRow, "one GPU"}}));
  const Measurements read = read_log(log, "sendrecv.log");
  CHECK(read.collectives.empty());
  CHECK_THAT(read.notes.at(0), says(reason));
  CHECK_THROWS_WITH(read_log(log_heading("aa") + "8 2 float sum -1 10"),
                    says("no complete result row"));
}

TEST_CASE("A log from an NCCL older than any modelled is still read") {
  const Measurements read =
      read_log("NCCL version 2.8.4+cuda11.1\n" + log_heading("ab") + kSendRecvRow, "sendrecv.log");
  CHECK(resolve_machine(read.collectives.at(0).keys).nccl_minor == 12);
  CHECK_THAT(read.notes.at(0), says("2.8.4 is taken as 2.12"));
}

TEST_CASE("A time printed with two digits is recovered from the rate") {
  const Measurements read =
      read_log(log_heading("ab") + "16500000000 4125000000 float sum -1 1.6e+07 1.00 1.00 0\n",
               "sendrecv.log");
  CHECK_THAT(read.collectives.at(0).time.count(), near(16.5));
}

TEST_CASE("nccl-tests' JSON lists one device for each process") {
  CHECK(summary_of(read_log(
            R"({"version": 1, "args": ["./all_reduce_perf", "-g", "2"], "nccl_version": 22807,
      "config": {"nthreads": 1, "ngpus": 2, "devices": [{"rank": 0, "hostname": "a", "device": 0},
                                                        {"rank": 2, "hostname": "b", "device": 0}]},
      "results": [{"size": 100000000, "count": 25000000, "type": "float", "redop": "sum", "root": "    -1",
          "out_of_place": {"time": 1000.0, "alg_bw": 100.0, "bus_bw": 150.0, "nwrong": 0.0},
          "in_place": {"time": 500.0, "alg_bw": 200.0, "bus_bw": 300.0, "nwrong": 0.0}}]})")) ==
        "all_reduce 100000000B 1ms gpus=4 gpus_per_node=2 nccl_version=2.28.7;");
  CHECK_THROWS_WITH(read_log(R"({"args": [3], "results": []})"), says("not laid out"));
  CHECK_FALSE(is_nccl_log("gpus,pass,time_ms\n8,forward,3\n"));
}

}  // namespace ringcast::test
