#pragma once

#include <map>

#include "runtime/gpu/cudnn_graph.hpp"
#include "runtime/gpu/status.hpp"
#include "runtime/gpu/tables.hpp"

namespace ringcast::runtime {

using GpuLaunch = std::function<void(cudaStream_t)>;

// Fused attention through cuDNN, with a graph for each shape that is built once.
class CudnnAttention {
 public:
  // Throws an InputError if cuDNN is too old.
  explicit CudnnAttention(int gpu);

  void prepare(std::span<const FusedAttention* const> calls);
  // Each throws a Refusal if cuDNN cannot run the call.
  [[nodiscard]] Bytes workspace(const FusedAttention& call) const;
  [[nodiscard]] GpuLaunch bind(const FusedAttention& call, const Addresses& at,
                               Tables& tables) const;

 private:
  [[nodiscard]] const CudnnGraph& graph(const GraphShape& shape) const;

  int gpu_;
  int generation_ = 0;  // The major compute capability.
  Owned<cudnnHandle_t> handle_;
  std::map<GraphShape, std::variant<std::string, CudnnGraph>> graphs_;  // Or why there is none.
};

}  // namespace ringcast::runtime
