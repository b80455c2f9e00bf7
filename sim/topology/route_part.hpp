#pragma once

#include <cstdint>

namespace ringcast {

// A switch that blocks nothing parts a route in two, whose halves load their links independently.
// That lets the traffic of many pairs be summed at each end.
enum class RoutePart : std::uint8_t {
  whole,
  outbound,  // From a GPU up to the highest switch on the way to its peer.
  inbound,   // From there down to a GPU, coming from its peer.
};

}  // namespace ringcast
