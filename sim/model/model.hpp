#pragma once

#include <optional>
#include <string>

#include "sim/strategy/job.hpp"
#include "sim/support/settings.hpp"

namespace ringcast {

// What a transformer's cost depends on. Parameter counts are of its matrices alone.
struct Model {
  std::string name;  // A preset's, or the file's path.
  Shape shape;
  bool causal = true;
  std::optional<Latent> latent;

  int layers = 0;
  int window_layers = 0;
  int linear_layers = 0;  // Recurrent or linear-attention layers, which have no attention matrix.
  Index window = 0;       // Keys before the query's own.

  Index hidden = 0;
  double parameters = 0;
  double layer_parameters_used = 0;  // That one token is multiplied by, over all layers.
  double head_parameters = 0;        // Of the output projection.
  double feed_forward_values = 0;    // That a layer keeps for each token's backward pass.

  [[nodiscard]] int full_layers() const { return layers - window_layers - linear_layers; }
};

// `which` is a preset, a Hugging Face config.json, or the folder that holds one.
Model load_model(const Setting& which);

}  // namespace ringcast
