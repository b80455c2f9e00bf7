// Describes a transformer as far as its cost depends on it: its layers in order, and the weights
// outside them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/strategy/job.hpp"
#include "sim/support/settings.hpp"

namespace ringcast {

// Which keys a query attends to.
enum class Reach : std::uint8_t {
  full,
  indexed,  // The `span` keys that score highest, wherever they lie before it.
  window,   // Its own and the `span` before it; also the `span` after it, if not causal.
  chunked,  // Those in its own chunk, of `span` positions of the sequence.
};
constexpr auto names_of(Reach /*tag*/) { return name_list("full", "indexed", "window", "chunked"); }

struct LayerAttention {
  Shape shape;  // As the kernel sees it.
  Reach reach = Reach::full;
  Index span = 0;
  bool sinks = false;
  std::optional<Latent> latent;    // The compressed vector that K and V are expanded from.
  std::optional<Indexer> indexer;  // Set if the reach is indexed.

  friend bool operator==(const LayerAttention&, const LayerAttention&) = default;
};

enum class RecurrenceKind : std::uint8_t {
  mamba,
  mamba2,
  gated_delta,
  kimi_delta,
  lightning,
  conv
};
constexpr auto names_of(RecurrenceKind /*tag*/) {
  return name_list("mamba", "mamba2", "gated_delta", "kimi_delta", "lightning", "conv");
}

// Mixes tokens in time linear in their number: a state-space model, linear attention or a
// convolution.
struct Recurrence {
  RecurrenceKind kind = RecurrenceKind::mamba2;
  int key_heads = 0;  // 0 if it has no heads.
  Index values = 0;   // Values per token that it saves for the backward pass.

  friend bool operator==(const Recurrence&, const Recurrence&) = default;
};

// Where a matrix stands in its layer, which decides how it is split among GPUs.
enum class MatrixRole : std::uint8_t {
  unsplit,       // Every tensor-parallel rank holds it whole, as a router.
  into_mixer,    // Makes the heads of attention or of a recurrence. It is split by columns.
  out_of_mixer,  // Joins those heads. It is split by rows.
  feed_forward,  // Belongs to a FeedForward with one expert.
  experts,       // Belongs to a FeedForward with several.
};

struct Matrix {
  Index inputs = 0;
  Index outputs = 0;
  Index copies = 1;  // One for each expert or stream.
  Index uses = 1;  // How many copies each token goes through; 0 if only a prompt or timestep does.
  MatrixRole role = MatrixRole::unsplit;

  friend bool operator==(const Matrix&, const Matrix&) = default;
};

// Biases and norms are left out.
struct Weights {
  std::vector<Matrix> matrices;

  void add(Matrix matrix) { matrices.push_back(matrix); }
  void add(Index inputs, Index outputs, MatrixRole role) { add({inputs, outputs, 1, 1, role}); }
  [[nodiscard]] double parameters() const;
  [[nodiscard]] double parameters_used() const;  // By one token.

  friend bool operator==(const Weights&, const Weights&) = default;
};

// A dense block, or a mixture of experts of which each token goes through `chosen`.
struct FeedForward {
  Index inputs = 0;
  Index width = 0;
  bool gated = true;
  Index experts = 1;
  Index chosen = 1;

  friend bool operator==(const FeedForward&, const FeedForward&) = default;
};

struct Layer {
  std::optional<LayerAttention> attention;
  std::optional<Recurrence> recurrence;
  std::vector<FeedForward> feed_forwards;  // They run side by side, as shared experts do.
  Weights weights;

  // Counts the residual blocks: at most one that mixes tokens, and one feed-forward.
  [[nodiscard]] int blocks() const {
    return (attention || recurrence ? 1 : 0) + (feed_forwards.empty() ? 0 : 1);
  }

  friend bool operator==(const Layer&, const Layer&) = default;
};

// The layers that have the same attention.
struct AttentionKind {
  LayerAttention attention;
  std::vector<int> layers;
};

struct Model {
  std::string name;  // A preset's, or the file's path.
  bool causal = true;
  Index hidden = 0;
  Index vocabulary = 0;                 // 0 for a model without embeddings and logits.
  bool ties_embeddings = false;         // The output projection is the embedding's transpose.
  bool normalizes_heads = false;        // Queries and keys each have a norm.
  bool normalizes_outputs = false;      // Each block has a norm after it, as well as before.
  bool has_biased_experts = false;      // They also clamp their inner values.
  bool scales_norms_in_fp32 = false;    // The norms' weights are applied in fp32.
  bool has_fp32_router = false;         // The router works on a copy of its input in fp32.
  bool scales_experts_in_fp32 = false;  // The router's weights are applied in fp32.
  bool has_uncounted_tensors = false;   // Its eager code saves over 4% more than is counted.
  std::vector<Layer> layers;            // At least one has attention.
  Weights outer;                        // Embeddings, the output projection and prompt refiners.
  std::vector<std::string> left_out;    // Parts of the model that are not described here.

  [[nodiscard]] double parameters() const;
  [[nodiscard]] double layer_parameters_used() const;  // By one token, over all layers.
  // The greatest number that divides every layer's routed experts; 0 if it has none.
  [[nodiscard]] Index experts() const;
  // Sorted by Reach, so the kind that usually costs most is first.
  [[nodiscard]] std::vector<AttentionKind> attention_kinds() const;
};

// `which` is a preset, a config.json of transformers or diffusers, the folder that holds one, or
// such a file's text.
Model load_model(const Setting& which);

}  // namespace ringcast
