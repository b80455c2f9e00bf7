// cuDNN's fused attention. This is the only unit that includes cudnn-frontend, which is slow to
// compile, so it depends on little else.
#pragma once

#include <cudnn.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>

namespace ringcast::runtime {

// The arguments of a graph. The first four of the tensors have ragged offsets of their own, in the
// same order; a gradient shares those of its tensor.
enum class Port : std::uint8_t {
  q,
  k,
  v,
  out,
  stats,
  dout,
  dq,
  dk,
  dv,
  query_lengths,
  key_lengths,
  q_offsets,
  k_offsets,
  v_offsets,
  out_offsets,
  stats_offsets,
  end,
};

// All that a graph is compiled for. Statistics are [sequence][head][row], or [row][head] if ragged.
struct GraphShape {
  bool backward = false;
  bool fp16 = false;
  bool ragged = false;
  std::int64_t sequences = 1;
  std::int64_t queries = 0;  // The most in a sequence.
  std::int64_t keys = 0;
  std::int64_t query_extent = 0;  // The rows that a ragged backward pass spans.
  std::int64_t key_extent = 0;
  std::int64_t heads = 1;
  std::int64_t kv_heads = 1;
  std::int64_t head_dim = 0;
  std::int64_t v_head_dim = 0;
  std::int64_t batch = 1;               // Lines to a row.
  std::array<std::int64_t, 4> pitch{};  // Of q, k, v and out.
  std::optional<std::int64_t> before;
  std::optional<std::int64_t> after;
  bool from_end = false;

  // NOLINTNEXTLINE(readability-implicit-bool-conversion): in the code that the compiler writes.
  friend auto operator<=>(const GraphShape&, const GraphShape&) = default;
};

class UnsupportedGraph : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class CudnnGraph {
 public:
  using Pointers = std::array<void*, static_cast<std::size_t>(Port::end)>;

  CudnnGraph(cudnnHandle_t handle, const GraphShape& shape);

  [[nodiscard]] std::int64_t workspace_bytes() const { return workspace_bytes_; }
  // Ports that the graph lacks must be null.
  void execute(cudnnHandle_t handle, const Pointers& pointers, void* workspace) const;

 private:
  struct Built;
  std::shared_ptr<Built> built_;
  std::int64_t workspace_bytes_ = 0;
};

}  // namespace ringcast::runtime
