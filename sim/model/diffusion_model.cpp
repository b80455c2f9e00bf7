// A diffusion transformer: every token attends to all others, in every layer.
//
// The prompt enters by cross-attention, or joins the sequence. In a double-stream layer its tokens
// then have weights of their own, and in a single-stream layer they share the image's. The timestep
// scales and shifts each block through a modulation matrix, once for the whole sequence.
#include "sim/model/readers.hpp"
#include "sim/support/limits.hpp"

namespace ringcast {
namespace {

// A shift, a scale and a gate, for each block that is modulated.
constexpr Index kModulationsPerBlock = 3;

void add_modulation(const Config& config, const Model& model, Index blocks, Layer& layer) {
  if (!config.flag("modulates_each_layer", true)) return;
  const Index timestep = config.count("time_embed_dim").value_or(model.hidden);
  layer.weights.add({timestep, blocks * kModulationsPerBlock * model.hidden, 1, 0});
}

Layer stream_layer(const Config& config, const Model& model, Index streams,
                   Index modulated_blocks) {
  Layer layer;
  add_attention(config, model, Reach::full, layer);
  const double ratio = config.number("mlp_ratio", 64).value_or(4);
  const Index width = config.count("ffn_dim").value_or(
      static_cast<Index>(ratio * static_cast<double>(model.hidden)));
  add_feed_forward({model.hidden, width}, config.flag("gated"), layer);
  for (Matrix& matrix : layer.weights.matrices) matrix.copies = streams;
  add_modulation(config, model, modulated_blocks, layer);
  return layer;
}

// The prompt is short, so projecting it to keys and values is counted as free.
void add_cross_attention(const Config& config, const Model& model, Layer& layer) {
  layer.weights.add({model.hidden, model.hidden, 2, 2});
  for (const auto source : {config.count("cross_attention_dim").value_or(model.hidden),
                            config.count("added_kv_proj_dim").value_or(0)}) {
    if (source > 0) layer.weights.add({source, model.hidden, 2, 0});
  }
}

// The prompt refiner: a few layers that see only the prompt, and the prompt's and timestep's input
// projections.
void add_prompt_refiner(const Config& config, Model& model) {
  const Index layers = config.count("num_refiner_layers", 0, kMostLayers).value_or(0);
  if (layers == 0) return;
  for (const Matrix& matrix :
       stream_layer(config.with({{"modulates_each_layer", false}}), model, layers, 0)
           .weights.matrices) {
    model.outer.add({matrix.inputs, matrix.outputs, matrix.copies, 0});
  }
  model.outer.add({model.hidden, 2 * model.hidden, layers, 0});
  model.outer.add({config.required("text_embed_dim") + model.hidden, model.hidden, 2, 0});
}

}  // namespace

void read_diffusion_model(const Config& config, Model& model) {
  model.causal = false;
  model.hidden = config.has("hidden_size")
                     ? config.required("hidden_size")
                     : config.required("num_attention_heads", limits::kHeads) *
                           config.required("head_dim", limits::kHeadDim);
  const Index streams = config.count("streams").value_or(1);
  const bool crosses = config.flag("cross_attention");
  Layer layer =
      stream_layer(config, model, streams, 2 * config.count("modulated_streams").value_or(streams));
  if (crosses) add_cross_attention(config, model, layer);
  // SD3.5 gives some layers a second attention, among the image's tokens.
  Layer second;
  add_attention(config, model, Reach::full, second);
  add_modulation(config, model, 1, second);

  const Index layers = config.required("num_hidden_layers", kMostLayers);
  for (const bool dual : marked_layers(config, "dual_attention_layers", layers)) {
    model.layers.push_back(layer);
    if (dual) model.layers.push_back(second);
  }
  model.layers.insert(model.layers.end(),
                      config.count("num_single_layers", 0, kMostLayers).value_or(0),
                      stream_layer(config, model, 1, 1));
  add_prompt_refiner(config, model);
  if (!config.flag("modulates_each_layer", true)) {
    model.outer.add({model.hidden, 2 * kModulationsPerBlock * model.hidden, streams, 0});
  }

  model.left_out.emplace_back(
      crosses ? "the text encoder, the autoencoder, and cross-attention's own kernel"
              : "the text encoder and the autoencoder; tokens must count the prompt's too");
  if (const std::string task = config.text("model_type"); task == "i2v" || task == "flf2v") {
    model.left_out.emplace_back(
        "the weights for the image's keys, which Wan 2.1 has and 2.2 lacks: a seventh more");
  }
}

}  // namespace ringcast
