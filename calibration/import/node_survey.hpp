#pragma once

#include "calibration/import/cluster_draft.hpp"

// Turns one node's wiring into cluster keys. The nvidia-smi and NCCL XML readers both use this.
namespace ringcast::topology_import {

inline constexpr std::size_t kNodeDevices = 256;  // GPUs and NICs.

// The devices that share one PCIe link to a socket.
struct PcieBranch {
  int gpus = 0;
  int nics = 0;
};

// Sets gpus_per_pcie_switch and nics_per_node.
void record_branches(const std::vector<PcieBranch>& branches, ClusterDraft& draft);

void record_sockets(std::size_t numa_nodes, ClusterDraft& draft);

// `is_certain` is false if the file would look the same with its NVLinks hidden.
void record_lack_of_nvlink(bool is_certain, ClusterDraft& draft);

// links[a][b] is the number of NVLinks that GPU a can use to reach GPU b.
void record_nvlinks(const std::vector<std::vector<std::int64_t>>& links, ClusterDraft& draft);

}  // namespace ringcast::topology_import
