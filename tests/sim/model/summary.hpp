#pragma once

#include <fmt/format.h>

#include "sim/model/model.hpp"

namespace ringcast::test {

// "8 full 16:8x256, 40 window 1023 16:8x256".
inline std::string attention_summary(const Model& model) {
  std::vector<std::string> kinds;
  for (const auto& [attention, layers] : model.attention_kinds()) {
    const Shape& shape = attention.shape;
    kinds.push_back(
        fmt::format("{} {}{} {}:{}x{}{}", layers.size(), name_of(attention.reach),
                    attention.reach == Reach::full ? "" : fmt::format(" {}", attention.span),
                    shape.heads, shape.kv_heads, shape.head_dim, attention.sinks ? " sinks" : ""));
  }
  return fmt::format("{}", fmt::join(kinds, ", "));
}

}  // namespace ringcast::test
