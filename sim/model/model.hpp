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
};

struct Matrix {
  Index inputs = 0;
  Index outputs = 0;
  Index copies = 1;  // One for each expert or stream.
  Index uses = 1;  // How many copies each token goes through; 0 if only a prompt or timestep does.
};

// Biases and norms are left out.
struct Weights {
  std::vector<Matrix> matrices;

  void add(Matrix matrix) { matrices.push_back(matrix); }
  [[nodiscard]] double parameters() const;
  [[nodiscard]] double parameters_used() const;  // By one token.
};

struct Layer {
  std::optional<LayerAttention> attention;
  std::optional<Recurrence> recurrence;
  // Values per token saved for the backward pass; 0 if there is no such block.
  Index feed_forward_values = 0;
  Weights weights;

  // Counts the residual blocks: at most one that mixes tokens, and one feed-forward.
  [[nodiscard]] int blocks() const {
    return (attention || recurrence ? 1 : 0) + (feed_forward_values > 0 ? 1 : 0);
  }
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
  std::vector<Layer> layers;          // At least one has attention.
  Weights outer;                      // Embeddings, the output projection and prompt refiners.
  std::vector<std::string> left_out;  // Parts of the model that are not described here.

  [[nodiscard]] double parameters() const;
  [[nodiscard]] double layer_parameters_used() const;  // By one token, over all layers.
  // Sorted by Reach, so the kind that usually costs most is first.
  [[nodiscard]] std::vector<AttentionKind> attention_kinds() const;
};

// `which` is a preset, a config.json of transformers or diffusers, or the folder that holds one.
Model load_model(const Setting& which);

}  // namespace ringcast
