#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/support/pasted.hpp"
#include "sim/support/units.hpp"

// One run of one nccl-tests program as it was printed, before anything is concluded from it.
namespace ringcast::nccl_tests {

struct Row {
  std::string place;
  Bytes size;
  std::int64_t count = 0;
  std::string type;
  std::string redop;    // Empty or "none" if nothing is reduced.
  bool rooted = false;  // As in broadcast and reduce.
  // The out-of-place half. Rates are in GB/s, rounded to two decimals.
  Seconds time{};
  double algbw = 0;
  double busbw = 0;
  bool wrong = false;
  bool only_out_of_place_checked = false;  // As sendrecv and alltoall do.
};

struct Device {
  std::int64_t rank = 0;
  std::int64_t group = 0;
  std::string host;
  std::int64_t index = 0;
  std::string gpu;  // As the driver names it.
};

struct Test {
  std::string place;
  std::string name;  // Without "_perf"; empty if the log does not say.
  std::string nccl_version;
  std::vector<Device> devices;
  std::optional<std::int64_t> local_ranks;  // As NCCL's own INFO lines count them.
  std::vector<Row> rows;
  std::vector<std::string> broken_rows;  // The file and line of each.
  bool failed = false;                   // The closing line says that validation failed.
  bool cpu_time = false;
};

std::vector<Test> parse_tables(const Pasted& log, const std::string& file);
Test parse_json_report(std::string_view text, const std::string& file);

// 0 for a word that is not one of nccl-tests' types.
int element_bytes(std::string_view type);

// "2.29.2" from 22902.
std::string version_from_code(std::int64_t code);

// "all_reduce" from "./build/all_reduce_perf -b 8"; empty unless exactly one program is named.
std::string program_named_in(std::string_view text);

}  // namespace ringcast::nccl_tests
