#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/support/settings.hpp"
#include "sim/workload/pack_source.hpp"

namespace ringcast {

// How a scenario's packs came about.
struct PackOrigin {
  std::string documents;  // What the `documents` key resolved to.
  Sampling sampling;
  // These three are set where they mattered.
  std::optional<std::int64_t> seed;
  std::optional<std::string_view> method;  // The `sampling` key.
  std::optional<Packing> packing;
};

struct Packs {
  std::vector<Pack> packs;
  Index tokens = 0;  // The most that one may hold.
  PackOrigin origin;
  std::vector<std::string> notes;
};

// From the keys `documents`, `packing`, `samples`, `sampling` and `seed`. Without `tokens`, written
// packs supply it.
Packs resolve_packs(const Settings& settings, MaskKind mask, std::optional<Index> tokens,
                    Index block, int gpus);

}  // namespace ringcast
