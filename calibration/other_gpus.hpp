#pragma once

#include "calibration/data/measurement.hpp"
#include "sim/topology/cluster.hpp"

// Keeps one GPU's timings from being taken for another's. A row that names no GPU is left alone.
namespace ringcast {

// Removes the rows that name a GPU other than the cluster's, with a note that names both. The same
// GPU with another size of memory has the same links, so its collectives stay.
void leave_out_other_gpus(Measurements& all, const Cluster& cluster);

// The same, with each row held to its own `cluster` key. A row without one is given the shipped
// cluster of its GPU, or removed if there is none. Lay the user's keys over the rows first.
void choose_clusters(Measurements& all);

}  // namespace ringcast
