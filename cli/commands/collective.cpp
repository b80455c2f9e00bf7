#include "sim/result/collective.hpp"

#include <nlohmann/json.hpp>

#include "cli/commands/commands.hpp"

namespace ringcast::cli {
namespace {

std::string run_collective(const Arguments& arguments) {
  const CollectivePrediction result =
      predict_collective(arguments.settings(), arguments.setting("op"), arguments.setting("bytes"));
  if (arguments.has("json")) return json_text(to_json(result));
  std::string text = fmt::format(
      "{} of {} on {} x {}: {}\nalgbw {:.1f} GB/s, busbw {:.1f} GB/s\n", name_of(result.kind),
      describe(result.size), result.gpus, result.cluster, describe(result.time),
      result.algorithm_bandwidth().value / 1e9, result.bus_bandwidth().value / 1e9);
  for (const Evidence& item : result.evidence) {
    text += fmt::format("{}: {} ({})\n", item.topic, name_of(item.basis), item.source);
  }
  return text;
}

}  // namespace

Command collective_command() {
  return {"collective",
          "Time of one NCCL call, as nccl-tests would report it.",
          {scenario_file(),
           {"--op", "sendrecv, alltoall, all_gather, reduce_scatter or all_reduce", "OP", true},
           {"--bytes", "the size as nccl-tests counts it, such as 32MiB", "SIZE", true}},
          run_collective};
}

}  // namespace ringcast::cli
