#include "sim/model/model.hpp"

#include <nlohmann/json.hpp>

#include "sim/support/files.hpp"
#include "sim/support/json.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/shipped.hpp"
#include "sim/support/text.hpp"
#include "sim/support/units.hpp"

namespace ringcast {
namespace {

// The usual name of a field first, then those that other model families give it.
using Spellings = std::initializer_list<const char*>;

constexpr Index kMostLayers = 4096;
constexpr Index kWidest = 1 << 24;

// The language model's part of a config.json. A field that is null counts as absent.
class Config {
 public:
  Config(const Json& root, std::string place) : root_(root), place_(std::move(place)) {
    for (const char* name : {"thinker_config", "text_config", "llm_config", "language_config"}) {
      if (const Json* inner = find({name}); inner != nullptr && inner->is_object()) own_ = inner;
    }
  }

  [[nodiscard]] const Json* find(Spellings names) const {
    for (const char* name : names) {
      const auto found = own_->find(name);
      if (found != own_->end() && !found->is_null()) return &*found;
    }
    return nullptr;
  }
  [[nodiscard]] bool has(Spellings names) const { return find(names) != nullptr; }

  [[nodiscard]] std::optional<Index> count(Spellings names, Index least = 1,
                                           Index most = kWidest) const {
    for (const char* name : names) {
      const Json* value = find({name});
      if (value == nullptr) continue;
      Settings field;
      field.set(name, value->is_string() ? value->get<std::string>() : value->dump(), place_);
      return field.count(name, least, most);
    }
    return std::nullopt;
  }
  [[nodiscard]] Index required(Spellings names, Index most = kWidest) const {
    if (const auto value = count(names, 1, most)) return *value;
    throw InputError(
        "{}: {} is missing. A config.json may leave out what equals its class's default; add it",
        place_, *names.begin());
  }
  [[nodiscard]] bool flag(const char* name, bool fallback) const {
    const Json* value = find({name});
    if (value != nullptr && !value->is_boolean()) throw error(name, "must be true or false");
    return value != nullptr ? value->get<bool>() : fallback;
  }
  // The outer configuration speaks for the inner one here.
  [[nodiscard]] std::string text(Spellings names) const {
    for (const Json* level : {own_, &root_}) {
      for (const char* name : names) {
        const auto found = level->find(name);
        if (found != level->end() && found->is_string()) {
          return canonical_name(trim(found->get<std::string>()));
        }
      }
    }
    return {};
  }
  [[nodiscard]] InputError error(const char* name, std::string_view rule) const {
    return InputError("{}: {} {}", place_, name, rule);
  }

 private:
  const Json& root_;
  const Json* own_ = &root_;
  std::string place_;
};

void read_attention(const Config& config, Model& model) {
  Shape& shape = model.shape;
  const Index heads =
      config.required({"num_attention_heads", "n_head", "n_heads", "num_heads"}, limits::kHeads);
  const auto given_dim =
      config.count({"head_dim", "attention_head_dim", "kv_channels"}, 1, limits::kHeadDim);
  const Spellings hidden{"hidden_size", "n_embd", "d_model", "dim"};
  model.hidden = given_dim && !config.has(hidden) ? heads * *given_dim : config.required(hidden);
  const bool multi_query =
      config.flag("multi_query", false) && !config.flag("new_decoder_architecture", false);
  const auto kv_heads =
      config.count({"num_key_value_heads", "num_kv_heads", "n_kv_heads", "multi_query_group_num"},
                   1, limits::kHeads);
  shape.heads = static_cast<int>(heads);
  shape.kv_heads = static_cast<int>(multi_query ? 1 : kv_heads.value_or(heads));
  shape.head_dim = static_cast<int>(given_dim.value_or(model.hidden / heads));
  if (const auto rank = config.count({"kv_lora_rank"})) {
    const Index rope = config.required({"qk_rope_head_dim"}, limits::kHeadDim);
    model.latent = {static_cast<int>(*rank), static_cast<int>(rope)};
    shape.head_dim = static_cast<int>(config.required({"qk_nope_head_dim"}) + rope);
    shape.kv_heads = shape.heads;
  }
  shape.v_head_dim = static_cast<int>(config.count({"v_head_dim"}).value_or(shape.head_dim));
  if (config.text({"dtype", "torch_dtype"}) == "float16") shape.type = DataType::fp16;

  const std::string family = config.text({"model_type"});
  const bool sees_only_patches = config.has({"patch_size"}) && !config.has({"vocab_size"});
  const bool encoder = family.find("bert") != std::string::npos || sees_only_patches;
  model.causal = config.flag("is_causal", !encoder);
}

void count_listed_layers(const Config& config, const Json& types, Model& model) {
  if (!types.is_array() || std::ssize(types) != model.layers) {
    throw config.error("layer_types",
                       fmt::format("must list one type for each of {} layers", model.layers));
  }
  for (const Json& type : types) {
    if (type == "sliding_attention" || type == "chunked_attention") {
      ++model.window_layers;
    } else if (type == "linear_attention" || type == "mamba" || type == "conv") {
      ++model.linear_layers;
    } else if (type != "full_attention" && type != "attention") {
      throw config.error("layer_types",
                         fmt::format("has {}, which is not modelled; known are full_attention, "
                                     "sliding_attention, chunked_attention and linear_attention",
                                     excerpt(type.dump())));
    }
  }
}

void read_layers(const Config& config, Model& model) {
  const Index layers =
      config.required({"num_hidden_layers", "n_layer", "n_layers", "num_layers"}, kMostLayers);
  model.layers = static_cast<int>(layers);
  const std::string family = config.text({"model_type"});
  const Spellings window{"sliding_window", "attention_chunk_size", "local_attention"};
  const auto every = [&](Index period) { return static_cast<int>(layers - layers / period); };
  if (const Json* types = config.find({"layer_types"})) {
    count_listed_layers(config, *types, model);
  } else if (const auto interval = config.count({"full_attention_interval"})) {
    model.linear_layers = every(*interval);
  } else if (config.has(window) && config.flag("use_sliding_window", true)) {
    // These families fix the pattern in their code.
    const Index usual = family == "gemma2" || family == "gpt_oss" ? 2
                        : family.starts_with("llama4")            ? 4
                        : family.starts_with("gemma3")            ? 6
                                                                  : layers + 1;
    const auto period = config.count({"sliding_window_pattern", "global_attn_every_n_layers"});
    const Index leading_full = config.count({"max_window_layers"}, 0).value_or(0);
    model.window_layers =
        static_cast<int>(std::max<Index>(0, every(period.value_or(usual)) - leading_full));
  }
  if (model.linear_layers == model.layers) throw config.error("layer_types", "has no attention");
  if (model.window_layers == 0) return;
  // Hugging Face's window counts the query's own key, and a two-sided one counts both sides.
  const Index span = config.required(window, limits::kTokens);
  model.window = model.causal ? span - 1 : span / 2;
}

double attention_parameters(const Config& config, const Model& model) {
  const Shape& shape = model.shape;
  const auto hidden = static_cast<double>(model.hidden);
  const double queries = 1.0 * shape.heads * shape.head_dim;
  const double output = hidden * shape.heads * shape.v_head_dim;
  if (!model.latent) {
    return hidden * (queries + 1.0 * shape.kv_heads * (shape.head_dim + shape.v_head_dim)) + output;
  }
  const auto [rank, rope] = *model.latent;
  const auto query_rank = static_cast<double>(config.count({"q_lora_rank"}, 0).value_or(0));
  return (query_rank > 0 ? query_rank * (hidden + queries) : hidden * queries) +
         hidden * (rank + rope) +
         1.0 * rank * shape.heads * (shape.head_dim - rope + shape.v_head_dim) + output;
}

// Feed-forward widths, summed over the layers.
struct Widths {
  double all = 0;
  double used = 0;
  double routers = 0;
};

Widths feed_forward_widths(const Config& config, const Model& model) {
  const auto number = [&](Spellings names, double fallback, Index least = 0) {
    const auto value = config.count(names, least);
    return value ? static_cast<double>(*value) : fallback;
  };
  const double width =
      number({"intermediate_size", "ffn_hidden_size", "ffn_dim", "n_inner", "hidden_dim"},
             4.0 * static_cast<double>(model.hidden), 1);
  const double experts = number({"n_routed_experts", "num_local_experts", "num_experts"}, 0);
  if (experts <= 1) return {width * model.layers, width * model.layers};

  const double expert = number({"moe_intermediate_size"}, width, 1);
  const auto chosen =
      static_cast<double>(config.required({"num_experts_per_tok", "experts_per_token"}));
  const double usual_shared = config.text({"model_type"}).starts_with("llama4") ? 1 : 0;
  const double shared = number({"shared_expert_intermediate_size"},
                               expert * number({"n_shared_experts"}, usual_shared));
  const double sparse = std::floor(
      std::max(0.0, model.layers - number({"first_k_dense_replace"}, 0)) /
      number({"moe_layer_freq", "decoder_sparse_step", "interleave_moe_layer_step"}, 1, 1));
  const double dense = (model.layers - sparse) * number({"intermediate_size_mlp"}, width, 1);
  return {dense + sparse * (experts * expert + shared), dense + sparse * (chosen * expert + shared),
          sparse * experts};
}

void count_parameters(const Config& config, Model& model) {
  const auto hidden = static_cast<double>(model.hidden);
  const std::string family = config.text({"model_type"});
  // A config seldom says that its feed-forward block has a gate; these all imply it.
  const bool gated = config.has({"rms_norm_eps", "rmsnorm"}) || family.starts_with("gemma") ||
                     family == "llama" || family == "mistral" || family == "modernbert" ||
                     config.text({"hidden_act"}) == "silu";
  const double matrices = gated ? 3 : 2;
  const Widths widths = feed_forward_widths(config, model);
  const double attention = attention_parameters(config, model) * model.layers;
  // Cross-attention's keys and values come from a short prompt, so half of it is next to free.
  const double cross = config.has({"text_dim", "cross_attention_dim"}) ? attention : 0;

  model.head_parameters =
      hidden * static_cast<double>(config.count({"vocab_size", "padded_vocab_size"}).value_or(0));
  const bool tied = config.flag("tie_word_embeddings", !gated || family.starts_with("gemma"));
  model.parameters = attention + cross + hidden * (matrices * widths.all + widths.routers) +
                     model.head_parameters * (tied ? 1 : 2);
  model.layer_parameters_used =
      attention + cross / 2 + hidden * (matrices * widths.used + widths.routers);
  model.feed_forward_values = matrices * widths.used / model.layers;
}

}  // namespace

Model load_model(const Setting& which) {
  const auto preset = find_shipped("presets", which.text);
  std::filesystem::path path = which.path();
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) path /= "config.json";
  if (!preset && (which.text.empty() || !std::filesystem::exists(path, ignored))) {
    const auto names = shipped_names("presets");
    throw which.error(fmt::format("is neither a config.json nor a preset ({}); the nearest is {}",
                                  list_words({names.begin(), names.end()}),
                                  nearest_name(which.text, names)));
  }
  Model model{preset ? lower_case(which.text) : path.string()};
  const Json root = parse_json(preset ? std::string(*preset) : read_text(path), model.name);
  if (!root.is_object()) throw InputError("{}: must be a JSON object of fields", model.name);
  const Config config(root, model.name);
  if (config.flag("is_encoder_decoder", false)) {
    throw config.error("is_encoder_decoder",
                       "is true, and only one stack of layers is modelled; give heads, head_dim "
                       "and layers for the stack that you mean");
  }
  read_attention(config, model);
  read_layers(config, model);
  count_parameters(config, model);
  return model;
}

}  // namespace ringcast
