// Makes a cluster file from other tools' descriptions of a cluster.
#pragma once

#include <string>
#include <vector>

#include "sim/support/json.hpp"
#include "sim/support/settings.hpp"

namespace ringcast {

// The output of `nvidia-smi topo -m` or `scontrol show topology`, NCCL's topology XML, Slurm's
// topology.conf or topology.yaml, or an ASTRA-sim network file. Its kind is told from the text.
struct TopologySource {
  std::string name;
  std::string text;
};

struct ImportedCluster {
  std::string yaml;  // A cluster file, with the origin of each value beside it.
  std::vector<std::pair<std::string, std::string>> keys;
  std::vector<std::string> assumptions;
};

// Combines the sources. `keys` override them, and the `cluster` key names the base that fills in
// what they leave out.
ImportedCluster import_topology(const std::vector<TopologySource>& sources, const Settings& keys);

Json to_json(const ImportedCluster& cluster);

}  // namespace ringcast
