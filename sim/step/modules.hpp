// Writes the modules that layers are made of, for one rank and one micro-batch.
//
// A linear layer of I inputs and O outputs on T tokens is one product of 2 T I O FLOPs forward, and
// two backward. Tensor parallelism splits a block's first matrix by columns and its last by rows.
// With sequence parallelism the block then gathers its input and scatters its output, and without
// it the block sums its output. To hide a transfer, its product is cut into one piece for each
// rank, and the transfer runs beside all pieces but one.
//
// Routing is taken to be balanced, so every expert gets as many tokens.
#pragma once

#include "sim/step/fusible_kernels.hpp"
#include "sim/step/instruction.hpp"
#include "sim/step/step_job.hpp"

namespace ringcast {

// What a module is, as far as recomputation cares.
enum class ModuleKind : std::uint8_t { norm, product, attention, expert_activation, other };

struct Module {
  ModuleKind kind = ModuleKind::other;
  Instructions forward;
  Instructions backward;
  Bytes saved;  // From its forward pass until its backward pass ends.
  // The most that each pass needs at once, besides what is saved.
  Bytes forward_scratch;
  Bytes backward_scratch;
  Bytes output;     // Of a product.
  Bytes gradients;  // Of its weights, unless they go straight into their sum.
  MemoryKind memory = MemoryKind::activations;
};

class ModuleWriter {
 public:
  // `rows` are the tokens of the micro-batch that this rank's tensor group works on.
  ModuleWriter(const StepJob& job, Index rows);

  // Of one hidden vector for each token that this rank holds between blocks.
  [[nodiscard]] Bytes residual_bytes() const { return {2 * own_rows_ * job_.model().hidden}; }

  void embedding();
  void norm() { norm_of(own_rows_ * job_.model().hidden); }
  void mixer(const Layer& layer);
  void feed_forward(const FeedForward& block);
  void unsplit(const Matrix& matrix);
  void residual();
  void logits_and_loss();

  std::vector<Module> take() { return std::move(modules_); }

 private:
  // This rank's part of a matrix, and the tokens that go through it.
  struct Linear {
    Index rows;
    Index inputs;
    Index outputs;
    int experts = 1;
    bool may_be_fp8 = true;
  };

  static Streaming stream_over(Index values, StreamingPerValue each);
  static Streaming addition(Index values);
  static void post_and_await(Post transfer, Instructions& pass);

  [[nodiscard]] bool is_fp8(const Linear& linear) const;
  [[nodiscard]] bool hides_tensor_transfers() const;
  [[nodiscard]] Index split(Index size) const { return ceil_div(size, tensor_); }
  [[nodiscard]] Product product(const Linear& linear, Index rows, Index inner, Index columns) const;
  [[nodiscard]] Product weight_gradient(const Linear& linear) const;
  [[nodiscard]] Post gather(Index width, bool fp8) const;
  [[nodiscard]] Post sum(Index width) const;

  Module& add(const FusibleKernels& kernels, Index values, ModuleKind kind);
  Module& add_linear(const Linear& linear);
  void quantize(const Linear& linear, Index values, Instructions& pass) const;
  [[nodiscard]] Instructions pieces_of(Product whole) const;
  void gather_and_multiply(Post transfer, Product whole, Instructions& pass) const;
  void multiply_and_sum(Product whole, Post transfer, Instructions& pass) const;

  void norm_of(Index values);
  void local_linear(const Linear& linear, bool saves_input);
  void column_linear(const Linear& linear);
  void column_linears(Index inputs, std::vector<Index> outputs);
  void row_linear(const Linear& linear, bool saves_input);
  [[nodiscard]] FusibleKernels activation_of(const FeedForward& block) const;
  void chunked_loss(const Linear& linear, const FusibleKernels& loss, Index chunks);

  void experts(const FeedForward& block);
  void route(const FeedForward& block, Index tokens);
  void index_tokens(Index values, bool to_experts);
  void move_tokens(const FeedForward& block, Index tokens, bool to_experts);
  [[nodiscard]] Bytes all_to_all_size(const FeedForward& block, Index tokens) const;

  const StepJob& job_;
  const Training& training_;
  int tensor_;
  bool sequence_parallel_;
  Index rows_;
  Index own_rows_;
  std::vector<Module> modules_;
};

}  // namespace ringcast
