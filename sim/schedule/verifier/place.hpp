#pragma once

#include <cstdint>
#include <string>

#include "sim/schedule/declarations.hpp"
#include "sim/support/error.hpp"

namespace ringcast::verifier {

// One operation of a schedule.
struct Place {
  int rank = 0;
  int phase = 0;
  int index = 0;  // From 0 in each phase.
};

inline std::string describe(Place place, const Declarations& declarations) {
  return fmt::format("rank {}, {} operation {}", place.rank,
                     declarations.phases.at(place.phase).name, place.index);
}

// Runs `work`, and puts the place in front of its InputError.
template <class Work>
void at_operation(Place place, const Declarations& declarations, Work work) {
  try {
    work();
  } catch (const InputError& error) {
    throw InputError("{}: {}", describe(place, declarations), error.what());
  }
}

}  // namespace ringcast::verifier
