#pragma once

#include "runtime/launch/world.hpp"

namespace ringcast::runtime {

// Gives each rank of a node a GPU of its own, or with `share`, lets ranks take turns on one. Every
// rank calls it. Throws an InputError on all of them if one has no GPU.
std::unique_ptr<Device> open_gpu(const World& world, bool share);

}  // namespace ringcast::runtime
