#include "calibration/import/topology_import.hpp"

#include <nlohmann/json.hpp>

#include "cli/commands/commands.hpp"
#include "cli/save_files.hpp"
#include "sim/support/files.hpp"

namespace ringcast::cli {
namespace {

std::string run_topology_import(const Arguments& arguments) {
  std::vector<TopologySource> sources;
  for (const std::string& file : arguments.values("files")) {
    sources.push_back({file, read_text(file)});
  }
  const ImportedCluster cluster = import_topology(sources, arguments.settings());
  if (arguments.has("output")) save_file(arguments.value("output"), cluster.yaml);
  if (arguments.has("json")) return json_text(to_json(cluster));
  if (!arguments.has("output")) return cluster.yaml;
  std::string text = fmt::format("Wrote {}.\n", arguments.value("output"));
  if (!cluster.assumptions.empty())
    text += "\nAssumed, and worth correcting there or with a key:\n";
  for (const std::string& assumption : cluster.assumptions) text += "  " + assumption + "\n";
  return text;
}

}  // namespace

Command topology_import_command() {
  return {"topology import",
          "Make a cluster file from nvidia-smi, NCCL, Slurm or ASTRA-sim files.",
          {{"files",
            "`nvidia-smi topo -m`, NCCL's topology XML, Slurm's topology or an ASTRA-sim network",
            "FILE", true, true},
           output({"-o,--output", "the cluster file to write; without it, the file is printed",
                   "CLUSTER.yaml"})},
          run_topology_import};
}

}  // namespace ringcast::cli
