// Names the two halves of a route.
#pragma once

#include <cstdint>

namespace ringcast {

// A non-blocking switch divides a route into two halves, which load their links independently. The
// traffic of many pairs can therefore be summed at each end.
enum class RoutePart : std::uint8_t {
  whole,
  outbound,  // From a GPU up to the highest switch on the way to its peer.
  inbound,   // From there down to a GPU, coming from its peer.
};

}  // namespace ringcast
