// The masks that a library's or a kernel's file lists: by name, or as all, static or regular.
#pragma once

#include <string>
#include <vector>

#include "sim/support/settings.hpp"
#include "sim/workload/mask.hpp"

namespace ringcast {

std::vector<MaskKind> read_masks(const YamlTree& list);

// Such as "the uniform_block mask".
std::string describe_masks(const YamlTree& list);

}  // namespace ringcast
