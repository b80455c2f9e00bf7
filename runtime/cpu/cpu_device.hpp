#pragma once

#include "runtime/launch/world.hpp"

namespace ringcast::runtime {

// Eigen and MPI. Its streams are queues that take turns in a seeded random order, so a schedule
// that lacks a wait goes wrong here as it might on a GPU.
std::unique_ptr<Device> open_cpu(const World& world);

}  // namespace ringcast::runtime
