#include "sim/model/training.hpp"

#include <algorithm>
#include <limits>

#include "sim/support/limits.hpp"

namespace ringcast {
namespace {

constexpr double kStateBytes = 16;
constexpr double kValueBytes = 2;

Bytes saturated(double bytes) { return {static_cast<std::int64_t>(std::min(bytes, 0x1p60))}; }

Bytes parse_memory(std::string_view text) {
  const Bytes bytes = parse_bytes(text);
  if (bytes.value > 0 && bytes < mebibytes(1)) throw InputError("needs a unit, such as 40GiB");
  return bytes;
}

// The 16-bit values that a layer's backward pass needs for each token.
struct LayerValues {
  Index attention = 0;  // Q, K and V.
  Index output = 0;     // Attention's output.
  Index rest = 0;
};

LayerValues values_of(const Layer& layer, Index hidden) {
  LayerValues values{.rest = 2 * hidden * layer.blocks() + layer.feed_forward_values +
                             (layer.recurrence ? layer.recurrence->values : 0)};
  if (!layer.attention) return values;
  const Shape& shape = layer.attention->shape;
  values.attention = Index{shape.heads} * shape.head_dim +
                     Index{shape.kv_heads} * (shape.head_dim + shape.v_head_dim);
  values.output = Index{shape.heads} * shape.v_head_dim;
  return values;
}

void choose_layer(const Settings& settings, Training& training) {
  const Setting* given = settings.find("model_layer");
  if (!training.model) {
    if (given != nullptr) throw given->error("needs a model");
    return;
  }
  const Model& model = *training.model;
  const int usual = model.attention_kinds().front().layers.front();
  training.layer_alone = given != nullptr;
  training.predicted_layer =
      static_cast<int>(settings.count("model_layer", 0, training.layers - 1).value_or(usual));
  if (given != nullptr && !model.layers[training.predicted_layer].attention) {
    throw given->error(fmt::format("has no attention; layer {} has", usual));
  }
}

}  // namespace

Flops Training::dense_flops(double tokens) const {
  if (!model) return {};
  const double layer_passes = recompute == Recompute::none ? 3 : 4;
  return {2 * tokens *
          (layer_passes * model->layer_parameters_used() + 3 * model->outer.parameters_used())};
}

Bytes Training::state_memory(int gpus) const {
  return model ? saturated(kStateBytes * model->parameters() / gpus) : Bytes{};
}

Bytes Training::activation_memory(double tokens_per_gpu) const {
  if (!model) return {};
  double all_kept = 0;
  // The most that a layer needs beyond what it keeps, while it runs.
  Index running = std::numeric_limits<Index>::min();
  for (const Layer& layer : model->layers) {
    const auto [attention, output, rest] = values_of(layer, model->hidden);
    const Index kept = recompute == Recompute::none    ? rest + attention + output
                       : recompute == Recompute::dense ? model->hidden + output
                                                       : model->hidden;
    all_kept += static_cast<double>(kept);
    // The running layer's Q, K, V and output are part of attention's own peak.
    running = std::max(running, rest - kept);
  }
  return saturated(kValueBytes * tokens_per_gpu * (all_kept + static_cast<double>(running)));
}

Bytes Training::memory_besides_attention(double tokens, int gpus) const {
  return other_memory.value_or(state_memory(gpus) + activation_memory(tokens / gpus));
}

std::optional<Training> resolve_training(const Settings& settings) {
  Training training;
  if (const Setting* model = settings.find("model"))
    training.model = std::make_shared<const Model>(load_model(*model));
  const auto layers = settings.count("layers", 1, limits::kHeads);
  training.layers =
      static_cast<int>(training.model ? std::ssize(training.model->layers) : layers.value_or(1));
  if (layers && *layers != training.layers) {
    throw settings.error(
        "layers", "",
        fmt::format("differs from the model's {}; leave it out, or leave out model",
                    training.layers));
  }
  choose_layer(settings, training);
  training.recompute = settings.choice<Recompute>("recompute").value_or(training.recompute);
  training.other_time = settings.get("other_time", parse_time);
  training.other_memory = settings.get("other_memory", parse_memory);
  if (training.model || layers) return training;
  if (training.other_time) {
    throw settings.error("other_time", "", "is for a whole step, so it needs model or layers");
  }
  return training.other_memory ? std::optional(training) : std::nullopt;
}

}  // namespace ringcast
