// The part that the readers of Slurm's topology.conf and topology.yaml share.
#pragma once

#include "calibration/import/cluster_draft.hpp"
#include "sim/support/settings.hpp"

namespace ringcast::topology_import {

// Each entry is a switch or a block, under the keys of topology.conf in lower case.
void record_slurm_entries(const std::vector<Settings>& entries, ClusterDraft& draft);

}  // namespace ringcast::topology_import
