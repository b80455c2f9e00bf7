#include "calibration/import/nccl_test.hpp"

#include <fmt/core.h>

#include <map>

#include "sim/support/text.hpp"

namespace ringcast::nccl_tests {

int element_bytes(std::string_view type) {
  static const std::map<std::string_view, int> kBytes{
      {"int8", 1},  {"uint8", 1},    {"char", 1},   {"f8e4m3", 1}, {"f8e5m2", 1},
      {"half", 2},  {"bfloat16", 2}, {"int", 4},    {"int32", 4},  {"uint32", 4},
      {"float", 4}, {"int64", 8},    {"uint64", 8}, {"double", 8}};
  const auto found = kBytes.find(type);
  return found == kBytes.end() ? 0 : found->second;
}

std::string version_from_code(std::int64_t code) {
  const int major = code < 10000 ? 1000 : 10000;  // The code gained a digit in 2.9.
  return fmt::format("{}.{}.{}", code / major, code % major / 100, code % 100);
}

std::string program_named_in(std::string_view text) {
  std::string_view name;
  for (const std::string_view word : split(text, " \t/=:\"'%*")) {
    const std::size_t suffix = word.find("_perf");
    if (suffix == std::string_view::npos) continue;
    if (word.substr(suffix) != "_perf" && word.substr(suffix) != "_perf_mpi") continue;
    if (!name.empty() && name != word.substr(0, suffix)) return {};
    name = word.substr(0, suffix);
  }
  return std::string(name);
}

}  // namespace ringcast::nccl_tests
