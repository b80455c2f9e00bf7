#include <nlohmann/json.hpp>

#include "runtime/commands/session.hpp"
#include "runtime/measure/points.hpp"
#include "sim/result/prediction.hpp"

namespace ringcast::runtime {
namespace {

constexpr Index kMostListedBlocks = Index{1} << 24;

Json blocks_json(const BlockMap& map) {
  Json kept = Json::array();
  for (Index query = 0; query + 1 < std::ssize(map.query_edges()); ++query) {
    std::vector<Index> row;
    for (Index key = 0; key + 1 < std::ssize(map.key_edges()); ++key) {
      if (map.keeps(query, key)) row.push_back(key);
    }
    kept.push_back(row);
  }
  return {{"query_edges", map.query_edges()}, {"key_edges", map.key_edges()}, {"kept", kept}};
}

Json shape_json(const Scenario& scenario, const Settings& given) {
  const Job& job = scenario.job;
  if (job.split.gpus() > 1) throw given.error("gpus", "", "the probe times one GPU");
  if (scenario.packs.size() > 1) throw InputError("the probe times one pack at a time; give one");
  const Mask mask(job.mask, scenario.packs.front(), job.shape.kv_heads);
  Json json{{"gpu", scenario.machine.cluster.gpu.name},
            {"documents", Json::array()},
            {"slices", Json::array()},
            {"blocks", Json::array()}};
  const SheetRow keys = scenario_row(scenario, given);
  for (const auto& [key, cell] : keys.all()) json["keys"][key] = cell.text;
  for (const Range document : mask.documents()) json["documents"].push_back(document.size());
  for (const auto& [queries, seen, lowest, highest] : mask.slices()) {
    json["slices"].push_back({queries.begin, queries.end, seen.begin, seen.end, lowest, highest});
  }
  for (const BlockMap& map : mask.block_maps()) {
    if (std::ssize(map.query_edges()) * map.kept_per_row() * job.shape.kv_heads >
        kMostListedBlocks) {
      throw given.error("block", std::to_string(job.mask.block),
                        fmt::format("keeps more than the limit of {} blocks", kMostListedBlocks));
    }
    json["blocks"].push_back(blocks_json(map));
  }
  return json;
}

std::string list_shapes(const cli::Arguments& arguments) {
  Json shapes = Json::array();
  if (const auto count = count_option(arguments, "shapes", 1, 10000)) {
    if (arguments.has("cases")) throw InputError("give --shapes or --cases, not both");
    const auto [machine, seed] = sweep_keys(arguments, {});
    for (Settings& keys : attention_shapes(seed, static_cast<int>(*count), false)) {
      keys.overlay(machine);
      shapes.push_back(shape_json(resolve(keys), keys));
    }
  } else {
    const auto settle = [](Settings& keys) {
      for (const char* key : {"gpus", "samples"}) {
        if (!keys.has(key)) put(keys, key, 1);
      }
    };
    for (const Case& each : read_cases(arguments, settle)) {
      shapes.push_back(shape_json(each.scenario, each.keys));
    }
  }
  return json_text({{"format", kResultFormat}, {"shapes", shapes}});
}

}  // namespace

cli::Command shapes_command() {
  return {"shapes",
          "Prints one-GPU problems with their masks, for the PyTorch probe.",
          {cli::scenario_file(),
           cases_option(),
           {"--shapes", "the first N shapes of measure, instead of a scenario", "N"}},
          list_shapes};
}

}  // namespace ringcast::runtime
