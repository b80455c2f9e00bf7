#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/support/settings.hpp"
#include "sim/workload/mask.hpp"

namespace ringcast {

struct Packs {
  std::vector<Pack> packs;
  Index tokens;
  std::string documents;  // What the `documents` key resolved to.
  bool drawn;             // Whether `seed` mattered.
};

// From the keys `documents`, `samples` and `seed`. Without `tokens`, written packs supply it.
Packs resolve_packs(const Settings& settings, MaskKind mask, std::optional<Index> tokens,
                    Index block, int gpus);

}  // namespace ringcast
