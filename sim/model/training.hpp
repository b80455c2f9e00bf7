// What a training step costs besides attention, for each token of the job.
//
//   FLOPs       = 6 x parameters used, and 2 x those of the layers again if they are recomputed
//   state       = 16 bytes x parameters / GPUs
//   activations = 2 bytes x values kept by each layer
//
// The state is 16-bit weights and gradients with an fp32 copy and Adam's two moments, sharded over
// all the job's GPUs. A layer keeps its two inputs and their norms, Q, K, V, attention's output and
// the feed-forward block's inner values; with recomputation, only one layer does at a time.
#pragma once

#include <memory>
#include <optional>

#include "sim/model/model.hpp"
#include "sim/support/units.hpp"

namespace ringcast {

enum class Recompute : std::uint8_t {
  none,
  dense,  // All but attention, whose output is kept.
  full,   // The whole layer, from its input.
};
constexpr auto names_of(Recompute /*tag*/) { return name_list("none", "dense", "full"); }

// How the attention layer sits in a training step. Without a model, all that is known is given.
struct Training {
  std::shared_ptr<const Model> model;
  int predicted_layer = 0;   // The model's layer that the scenario's own job is.
  bool layer_alone = false;  // That layer was asked for by itself, so there is no step.
  int layers = 1;
  Recompute recompute = Recompute::full;
  std::optional<Seconds> other_time;  // The user's measurements, which replace the estimates.
  std::optional<Bytes> other_memory;

  // Needs a model.
  [[nodiscard]] const LayerAttention& attention() const {
    return *model->layers[predicted_layer].attention;
  }

  [[nodiscard]] Flops dense_flops(double tokens) const;
  [[nodiscard]] Bytes state_memory(int gpus) const;
  [[nodiscard]] Bytes activation_memory(double tokens_per_gpu) const;
  // Of one GPU: the user's figure, or else the state and the activations.
  [[nodiscard]] Bytes memory_besides_attention(double tokens, int gpus) const;
};

// Nothing, unless a key asks about more than one attention layer.
std::optional<Training> resolve_training(const Settings& settings);

}  // namespace ringcast
