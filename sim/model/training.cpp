#include "sim/model/training.hpp"

#include <algorithm>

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

}  // namespace

Flops Training::dense_flops(double tokens) const {
  if (!model) return {};
  const double layer_passes = recompute == Recompute::none ? 3 : 4;
  return {2 * tokens * (layer_passes * model->layer_parameters_used + 3 * model->head_parameters)};
}

Bytes Training::state_memory(int gpus) const {
  return model ? saturated(kStateBytes * model->parameters / gpus) : Bytes{};
}

Bytes Training::activation_memory(double tokens_per_gpu) const {
  if (!model) return {};
  const Shape& shape = model->shape;
  const auto hidden = static_cast<double>(model->hidden);
  const double output = 1.0 * shape.heads * shape.v_head_dim;
  const double attention = 1.0 * shape.heads * shape.head_dim +
                           1.0 * shape.kv_heads * (shape.head_dim + shape.v_head_dim) + output;
  const double rest = 4 * hidden + model->feed_forward_values;
  const double kept = recompute == Recompute::none    ? rest + attention
                      : recompute == Recompute::dense ? hidden + output
                                                      : hidden;
  // The running layer's Q, K, V and output are part of attention's own peak.
  return saturated(kValueBytes * tokens_per_gpu * (kept * (layers - 1) + rest));
}

Bytes Training::memory_besides_attention(double tokens, int gpus) const {
  return other_memory.value_or(state_memory(gpus) + activation_memory(tokens / gpus));
}

std::optional<Training> resolve_training(const Settings& settings) {
  Training training;
  if (const Setting* model = settings.find("model")) training.model = load_model(*model);
  const auto layers = settings.count("layers", 1, limits::kHeads);
  if (training.model && layers && *layers != training.model->layers) {
    throw settings.error(
        "layers", "",
        fmt::format("differs from the model's {}; leave it out, or leave out model",
                    training.model->layers));
  }
  training.layers = training.model ? training.model->layers : static_cast<int>(layers.value_or(1));
  training.recompute = settings.choice<Recompute>("recompute").value_or(training.recompute);
  training.other_time = settings.get("other_time", parse_time);
  training.other_memory = settings.get("other_memory", parse_memory);
  if (training.model || layers) return training;
  if (training.other_time) {
    throw settings.error("other_time", "", "is for a whole step, so it needs model or layers");
  }
  return training.other_memory ? std::optional(training) : std::nullopt;
}

std::optional<Latent> sent_latent(const Settings& settings,
                                  const std::optional<Training>& training) {
  const auto payload = settings.get("mla_payload", [](std::string_view text) {
    return index_of_name(text, name_list("expanded", "latent"));
  });
  if (payload.value_or(0) == 0) return std::nullopt;
  if (!training || !training->model || !training->model->latent) {
    throw settings.error("mla_payload", "",
                         "needs a model with latent attention, such as deepseek-v3");
  }
  return training->model->latent;
}

Settings with_model_keys(const Settings& settings, const Model& model) {
  Settings keys;
  const auto supply = [&](std::string_view key, const auto& value) {
    keys.set(key, fmt::format("{}", value), model.name);
  };
  const Shape& shape = model.shape;
  supply("heads", shape.heads);
  supply("head_dim", shape.head_dim);
  supply("dtype", name_of(shape.type));
  // What the model has equal stays equal when the user changes one of the pair.
  if (shape.kv_heads != shape.heads) supply("kv_heads", shape.kv_heads);
  if (shape.v_head_dim != shape.head_dim) supply("v_head_dim", shape.v_head_dim);

  const auto given = [&](auto... names) { return (settings.has(names) || ...); };
  const bool all_windows = model.full_layers() == 0;
  if (all_windows) supply("window", model.window);
  if (!given("global_tokens", "keep", "prefix")) {
    using enum MaskKind;
    const bool windowed = all_windows || given("window");
    supply("mask", name_of(given("documents") ? (model.causal ? causal_document : full_document)
                           : windowed ? (model.causal ? causal_sliding_window : full_sliding_window)
                                      : (model.causal ? causal : full)));
  }
  keys.overlay(settings);
  return keys;
}

}  // namespace ringcast
