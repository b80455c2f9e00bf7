// The streams of an attention layer. Each communicator has one of its own, as in PyTorch.
#pragma once

#include "sim/schedule/declarations.hpp"
#include "sim/support/ranks.hpp"

namespace ringcast {

inline constexpr Stream kMainStream = 0;
inline constexpr Stream kSecondStream = 1;
inline constexpr Stream kCollectiveStream = 2;
inline constexpr Stream kInnerKvStream = 3;
inline constexpr Stream kOuterKvStream = 4;
inline constexpr Stream kInnerGradientStream = 5;
inline constexpr Stream kOuterGradientStream = 6;

inline std::vector<StreamSpec> attention_streams(bool transfers_have_priority) {
  std::vector<StreamSpec> streams{{"compute"}, {"second compute"}};
  for (const char* name : {"collectives", "inner KV", "outer KV", "inner dKV", "outer dKV"}) {
    streams.push_back({name, transfers_have_priority});
  }
  return streams;
}

}  // namespace ringcast
