// The functions that turn a Config into layers. They use each field's usual name, and have no
// special cases by family name.
#pragma once

#include <vector>

#include "sim/model/config.hpp"
#include "sim/model/model.hpp"

namespace ringcast {

inline constexpr Index kMostLayers = 4096;

// As transformers names them in `layer_types`.
enum class LayerType : std::uint8_t {
  full_attention,
  indexed_attention,
  sliding_attention,
  chunked_attention,
  linear_attention,
  hybrid,  // Full attention and a recurrence, side by side.
  mlp,     // These two are a feed-forward block alone.
  moe,
};
constexpr auto names_of(LayerType /*tag*/) {
  return name_list("full_attention", "indexed_attention", "sliding_attention", "chunked_attention",
                   "linear_attention", "hybrid", "mlp", "moe");
}

// What sets one layer apart from the others.
struct LayerPlan {
  LayerType type = LayerType::full_attention;
  bool has_experts = false;
  Json fields = Json::object();  // The fields that differ from the model's.

  friend bool operator==(const LayerPlan&, const LayerPlan&) = default;
};

std::vector<LayerPlan> read_layer_plans(const Config& config);
// Marks the layers whose indices the field `name` lists.
std::vector<bool> marked_layers(const Config& config, const std::string& name, Index layers,
                                Index first_index = 0);

// Each of these adds a block, with its weights, to the layer.
void add_attention(const Config& config, const Model& model, Reach reach, Layer& layer);
void add_recurrence(const Config& config, const Model& model, Layer& layer);
void add_dense_block(const Config& config, const Model& model, Layer& layer);
void add_expert_block(const Config& config, const Model& model, Layer& layer);
// `form.inputs` is the block's input width, and `form.outputs` its inner width.
void add_feed_forward(Matrix form, bool gated, Layer& layer);
// The width that gives a gated block as many weights as a plain one, rounded up.
Index gated_width(double plain_width, Index multiple);

void read_language_model(const Config& config, Model& model);
void read_diffusion_model(const Config& config, Model& model);

}  // namespace ringcast
