#pragma once

#include <cstddef>
#include <span>

#include "sim/workload/kernels.hpp"

namespace ringcast::runtime {

// Between consecutive elements of any type and floats, rounding to nearest.
void load_elements(const std::byte* from, DataType type, std::span<float> to);
void store_elements(std::span<const float> from, DataType type, std::byte* to);

}  // namespace ringcast::runtime
