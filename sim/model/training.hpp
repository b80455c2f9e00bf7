// What a training step costs besides attention, for each token of the job.
//
//   FLOPs       = 6 x parameters used, and 2 x those of the layers again if they are recomputed
//   state       = 16 bytes x parameters / GPUs
//   activations = 2 bytes x values kept by each layer
//
// The state is 16-bit weights and gradients with an fp32 copy and Adam's two moments, sharded over
// all the job's GPUs. A layer keeps its two blocks' inputs and their norms, Q, K, V, attention's
// output and the feed-forward block's inner values. With recomputation, only the running layer
// holds all of these.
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

// The training step around the attention layer. Without a model, it holds only what the user gave.
struct Training {
  std::shared_ptr<const Model> model;
  int predicted_layer = 0;   // The index of the model's layer that the scenario predicts.
  bool layer_alone = false;  // The user asked for that layer alone, so no step is estimated.
  int layers = 1;
  Recompute recompute = Recompute::full;
  std::optional<Seconds> other_time;  // The user's measurements, which replace the estimates.
  std::optional<Bytes> other_memory;

  // The predicted layer's attention. `model` must be set.
  [[nodiscard]] const LayerAttention& attention() const {
    return *model->layers[predicted_layer].attention;
  }

  [[nodiscard]] Flops dense_flops(double tokens) const;
  [[nodiscard]] Bytes state_memory(int gpus) const;
  [[nodiscard]] Bytes activation_memory(double tokens_per_gpu) const;
  // For one GPU: the user's figure, or else the state plus the activations.
  [[nodiscard]] Bytes memory_besides_attention(double tokens, int gpus) const;
};

// Returns nothing unless the settings have `model`, `layers` or `other_memory`.
std::optional<Training> resolve_training(const Settings& settings);

}  // namespace ringcast
