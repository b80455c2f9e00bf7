// How a pass is timed. A benchmark can time more than attention, or time it on a rested GPU, and a
// prediction must do the same before it is compared with that benchmark's figures.
#pragma once

#include <cstdint>

#include "sim/support/names.hpp"
#include "sim/support/units.hpp"

namespace ringcast {

enum class Benchmark : std::uint8_t {
  none,    // Attention alone, on a busy GPU, as in a training step.
  longca,  // LongCA-bench's.
  magi,    // MagiAttention's benchmark's.
};
constexpr auto names_of(Benchmark /*tag*/) { return name_list("none", "longca", "magi"); }

// Both benchmarks clear 256 MB to flush the L2 cache before each call, and all-reduce it over
// NVLink as a barrier.
constexpr Seconds rest_before_pass(Benchmark benchmark) {
  return benchmark == Benchmark::none ? Seconds{} : microseconds(1200);
}

// Both make Q, K and V with linear layers of this width, whose gradients their backward pass times:
// that of the weights, and in LongCA-bench that of the input too.
inline constexpr std::int64_t kProjectionWidth = 1024;
constexpr int projection_gradients(Benchmark benchmark) {
  return benchmark == Benchmark::longca ? 2 : benchmark == Benchmark::magi ? 1 : 0;
}

}  // namespace ringcast
