// Reads the JSON report that nccl-tests writes with -J.
#include <nlohmann/json.hpp>

#include "calibration/import/nccl_test.hpp"
#include "calibration/import/scan.hpp"
#include "sim/support/error.hpp"
#include "sim/support/json.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/text.hpp"

namespace ringcast::nccl_tests {
namespace {

const Json& member(const Json& object, const char* key) {
  static const Json kAbsent;
  return object.contains(key) ? object[key] : kAbsent;
}

std::int64_t whole_member(const Json& object, const char* key, std::int64_t fallback) {
  return as_whole(member(object, key).dump()).value_or(fallback);
}

// The report lists only the first GPU of each process.
std::vector<Device> devices_of(const Json& report, const std::string& file) {
  const Json& config = member(report, "config");
  const Json& listed = member(config.contains("devices") ? config : report, "devices");
  const auto factor = [&](const char* key) {
    return std::min(whole_member(config, key, 1), limits::kGpus + 1);
  };
  const std::int64_t each = factor("nthreads") * factor("ngpus");
  std::vector<Device> devices;
  for (const Json& entry : listed) {
    const Device first{whole_member(entry, "rank", 0), whole_member(entry, "group", 0),
                       entry.value("hostname", "").substr(0, 255), whole_member(entry, "device", 0),
                       entry.value("device_info", "").substr(0, 255)};
    if (!devices.empty() && first.rank <= devices.back().rank) continue;
    if (std::ssize(devices) + each > limits::kGpus) {
      throw InputError("{}: has more than the limit of {} GPUs", file, limits::kGpus);
    }
    for (std::int64_t i = 0; i < each; ++i) {
      devices.push_back({first.rank + i, first.group, first.host, first.index + i, first.gpu});
    }
  }
  return devices;
}

void add_result(const Json& result, std::string place, Test& test) {
  const Json& half = member(result, "out_of_place");
  const Json& in_place = member(result, "in_place");
  test.cpu_time = test.cpu_time || half.contains("cpu_time");
  const Json& time = member(half, test.cpu_time ? "cpu_time" : "time");
  const std::int64_t size = whole_member(result, "size", -1);
  if (size < 0 || !time.is_number() || !member(half, "alg_bw").is_number() ||
      !member(half, "bus_bw").is_number()) {
    test.broken_rows.push_back(std::move(place));
    return;
  }
  const auto is_checked = [](const Json& side) { return member(side, "nwrong").is_number(); };
  const auto is_wrong = [&](const Json& side) { return is_checked(side) && side["nwrong"] > 0; };
  const Json& root = member(result, "root");
  test.rows.push_back(
      {std::move(place),
       {size},
       whole_member(result, "count", 0),
       result.value("type", ""),
       result.value("redop", ""),
       as_whole(trim(root.is_string() ? root.get<std::string>() : root.dump())).has_value(),
       microseconds(time.get<double>()),
       half["alg_bw"].get<double>(),
       half["bus_bw"].get<double>(),
       is_wrong(half) || is_wrong(in_place),
       is_checked(half) && in_place.is_object() && !is_checked(in_place)});
}

}  // namespace

Test parse_json_report(std::string_view text, const std::string& file) {
  const Json report = parse_json(text, file);
  try {
    Test test{file};
    const Json& arguments = member(report, "args");
    if (!arguments.empty()) test.name = program_named_in(arguments.front().get<std::string>());
    if (const std::int64_t code = whole_member(report, "nccl_version", 0)) {
      test.nccl_version = version_from_code(code);
    }
    test.devices = devices_of(report, file);
    std::size_t number = 0;
    for (const Json& result : member(report, "results")) {
      add_result(result, fmt::format("{}: result {}", file, ++number), test);
    }
    return test;
  } catch (const Json::exception& error) {
    throw InputError("{}: is not laid out as nccl-tests' JSON: {}", file, error.what());
  }
}

}  // namespace ringcast::nccl_tests
