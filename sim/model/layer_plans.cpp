// Works out each layer's type. A family may give the types as a list, a string of letters, the
// indices of one type, or a period.
#include <algorithm>

#include "sim/model/readers.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

// Returns a list's entries or a string's letters, as text. Empty if the field is absent.
std::vector<std::string> entries_of(const Config& config, const std::string& name) {
  const Json* list = config.find(name);
  std::vector<std::string> entries;
  if (list == nullptr) return entries;
  if (list->is_string()) {
    for (const char letter : list->get_ref<const std::string&>()) entries.emplace_back(1, letter);
    return entries;
  }
  if (!list->is_array()) throw config.error(name, "must be a list");
  for (const Json& entry : *list) {
    entries.push_back(entry.is_string() ? entry.get<std::string>() : entry.dump());
  }
  return entries;
}

// The position in `names` of each layer's entry, which may be a name or the family's code for one.
std::vector<std::size_t> listed_choices(const Config& config, const std::string& name, Index layers,
                                        std::span<const std::string_view> names) {
  const std::vector<std::string> entries = entries_of(config, name);
  if (!entries.empty() && std::ssize(entries) != layers) {
    throw config.error(name, fmt::format("has {} entries, and must have one for each of {} layers",
                                         entries.size(), layers));
  }
  const Json* codes = config.find(name + "_codes");
  std::vector<std::size_t> choices;
  for (const std::string& entry : entries) {
    const std::string meaning = codes != nullptr ? codes->value(entry, entry) : entry;
    const auto found = std::find(names.begin(), names.end(), meaning);
    if (found == names.end()) {
      throw config.refusal(
          name, fmt::format("has {}, which is not modelled; known are {}", excerpt(entry),
                            list_words({names.begin(), names.end()}, "and")));
    }
    choices.push_back(found - names.begin());
  }
  return choices;
}

// Marks the layers from `first` on that are `offset` past a multiple of the period: by default,
// the last of each period.
std::vector<bool> periodic_layers(Index layers, Index period, std::optional<Index> offset,
                                  Index first = 0) {
  std::vector<bool> marked(layers);
  for (Index i = first; i < layers; ++i) marked[i] = i % period == offset.value_or(period - 1);
  return marked;
}

std::vector<LayerType> read_layer_types(const Config& config, Index layers) {
  std::vector<LayerType> types;
  for (const std::size_t choice :
       listed_choices(config, "layer_types", layers, names_of(LayerType{}))) {
    types.push_back(static_cast<LayerType>(choice));
  }
  if (!types.empty()) return types;
  if (config.text("other_layers").empty())
    throw config.error("layer_types", "is missing; list each layer's type");

  std::vector<bool> full(layers);
  if (config.has("attn_layer_indices")) {
    full = marked_layers(config, "attn_layer_indices", layers,
                         config.count("first_layer_index").value_or(0));
  } else if (const auto rotary =
                 listed_choices(config, "no_rope_layers", layers, name_list("0", "1"));
             !rotary.empty()) {
    // Despite its name, no_rope_layers has a 1 for each layer with rotary embeddings. Those layers
    // are chunked, and the others are full.
    full.assign(rotary.begin(), rotary.end());
    full.flip();
  } else if (const auto period = config.count("full_attention_interval")) {
    full = periodic_layers(layers, *period, config.count("attn_layer_offset", 0));
  }
  const Index leading = config.count("max_window_layers", 0).value_or(0);
  for (Index i = 0; i < layers; ++i) {
    types.push_back(full[i] || i < leading ? LayerType::full_attention
                                           : parse_name<LayerType>(config.text("other_layers")));
  }
  return types;
}

// A window or chunked layer whose size is null or switched off is a full-attention layer.
void widen_unbounded(const Config& config, LayerType& type) {
  const bool has_window = config.has("sliding_window") && config.flag("use_sliding_window", true);
  if ((type == LayerType::sliding_attention && !has_window) ||
      (type == LayerType::chunked_attention && !config.has("attention_chunk_size"))) {
    type = LayerType::full_attention;
  }
}

std::vector<bool> read_expert_layers(const Config& config, Index layers) {
  std::vector<bool> sparse(layers);
  if (config.count("num_experts", 0).value_or(0) <= 1 || !config.flag("enable_moe_block", true))
    return sparse;
  const Json* frequency = config.find("moe_layer_freq");
  const bool lists_frequency = frequency != nullptr && frequency->is_array();
  const std::vector<std::size_t> listed =
      lists_frequency
          ? listed_choices(config, "moe_layer_freq", layers, name_list("0", "1"))
          : listed_choices(config, "mlp_layer_types", layers, name_list("dense", "sparse"));
  if (!listed.empty()) return {listed.begin(), listed.end()};
  if (config.has("moe_layers")) return marked_layers(config, "moe_layers", layers);

  const Index first = config.count("first_k_dense_replace", 0).value_or(0);
  sparse = frequency != nullptr
               ? periodic_layers(layers, config.required("moe_layer_freq"), 0, first)
               : periodic_layers(layers, config.count("expert_layer_period").value_or(1),
                                 config.count("expert_layer_offset", 0), first);
  const std::vector<bool> dense = marked_layers(config, "mlp_only_layers", layers);
  const Json* end = config.find("moe_layer_end_index");
  const Index last =
      end == nullptr || *end == -1 ? layers : *config.count("moe_layer_end_index", 0);
  for (Index i = 0; i < layers; ++i) sparse[i] = sparse[i] && !dense[i] && i <= last;
  return sparse;
}

// An indexed layer may attend to the keys that an earlier one chose.
void mark_shared_indexers(const Config& config, std::vector<LayerPlan>& plans) {
  const auto listed =
      listed_choices(config, "indexer_types", std::ssize(plans), name_list("full", "shared"));
  const Index period = config.count("index_topk_freq").value_or(1);
  const Index leading = config.count("index_skip_topk_offset", 0).value_or(0);
  for (Index i = 0; i < std::ssize(plans); ++i) {
    const bool shared =
        listed.empty() ? std::max<Index>(i - leading + 1, 0) % period != 0 : listed[i] == 1;
    if (shared) plans[i].fields["reuses_indices"] = true;
  }
}

// Gemma 4's last layers attend to the keys and values of earlier ones.
void mark_shared_keys(const Config& config, std::vector<LayerPlan>& plans) {
  const Index shared = config.count("num_kv_shared_layers", 0, std::ssize(plans)).value_or(0);
  for (LayerPlan& plan : std::span(plans).last(shared)) plan.fields["reuses_kv"] = true;
}

// Applies head settings that are only for window layers (swa_head_dim and so on), or only for full
// layers (global_head_dim and so on).
void set_heads_by_type(const Config& config, LayerPlan& plan) {
  const bool slides = plan.type == LayerType::sliding_attention;
  if (!slides && config.has("per_layer_config")) return;
  if (slides && config.has("swa_kv_head_factor")) {
    plan.fields["num_key_value_heads"] =
        config.required("swa_kv_head_factor") * config.required("num_key_value_heads");
  }
  for (const std::string name :
       {"num_attention_heads", "num_key_value_heads", "head_dim", "v_head_dim"}) {
    // Gemma 4's full layers have their own KV heads only if their keys serve as values.
    if (name == "num_key_value_heads" && !config.flag("attention_k_eq_v", true)) continue;
    if (const auto value = config.count((slides ? "swa_" : "global_") + name))
      plan.fields[name] = *value;
  }
}

void apply_per_layer_config(const Config& config, std::vector<LayerPlan>& plans) {
  const std::string name = "per_layer_config";
  if (!config.has(name)) return;
  constexpr auto kKnown = name_list("num_attention_heads", "num_key_value_heads", "head_dim",
                                    "intermediate_size", "sliding_window");
  for (const auto& [key, fields] : config.find(name)->items()) {
    if (!fields.is_object())
      throw config.error(name, "must give an object of fields for each layer's index");
    for (const auto& field : fields.items()) {
      if (std::count(kKnown.begin(), kKnown.end(), field.key()) > 0) continue;
      throw config.refusal(
          name, fmt::format("sets {}, which is not modelled layer by layer", excerpt(field.key())));
    }
    const Index layer = *config.with({{name, key}}).count(name, 0, std::ssize(plans) - 1);
    plans[layer].fields.update(fields);
  }
}

// Nemotron-NAS sizes each layer's attention and feed-forward block separately, or removes them.
void apply_block_config(const Config& config, const Json& block, LayerPlan& plan) {
  const std::string name = "block_configs";
  const auto half = [&](const char* which) {
    if (!block.contains(which) || !block.at(which).is_object()) {
      throw config.error(name, "must give attention and ffn for each layer");
    }
    constexpr auto kKnown =
        name_list("no_op", "replace_with_linear", "n_heads_in_group", "ffn_mult");
    for (const auto& [key, value] : block.at(which).items()) {
      if (value.is_null() || value == false || std::count(kKnown.begin(), kKnown.end(), key) > 0)
        continue;
      throw config.refusal(name, fmt::format("sets {}, which is not modelled", excerpt(key)));
    }
    return config.with(block.at(which));
  };
  Index square_matrices = 0;
  const auto is_kept = [&](const Config& part) {
    if (part.flag("no_op")) return false;
    if (part.flag("replace_with_linear")) ++square_matrices;
    return !part.flag("replace_with_linear");
  };
  if (const Config attention = half("attention"); is_kept(attention)) {
    plan.fields["num_key_value_heads"] =
        config.required("num_attention_heads") / attention.required("n_heads_in_group");
  } else {
    plan.type = LayerType::mlp;
  }
  if (const Config ffn = half("ffn"); is_kept(ffn)) {
    const auto times = ffn.number("ffn_mult", 1024);
    if (!times) throw config.error(name, "must give ffn_mult for each ffn that it keeps");
    plan.fields["intermediate_size"] =
        gated_width(*times * static_cast<double>(config.required("hidden_size")), 256);
  } else {
    plan.fields["has_feed_forward"] = false;
  }
  plan.fields["square_matrices"] = square_matrices;
}

}  // namespace

std::vector<bool> marked_layers(const Config& config, const std::string& name, Index layers,
                                Index first_index) {
  std::vector<bool> marked(layers);
  for (const std::string& entry : entries_of(config, name)) {
    marked[*config.with({{name, entry}}).count(name, first_index, first_index + layers - 1) -
           first_index] = true;
  }
  return marked;
}

std::vector<LayerPlan> read_layer_plans(const Config& config) {
  const Index listed = std::ssize(entries_of(config, "layer_types"));
  const Index layers = config.has("num_hidden_layers") || listed == 0
                           ? config.required("num_hidden_layers", kMostLayers)
                           : std::min(listed, kMostLayers);
  std::vector<LayerType> types = read_layer_types(config, layers);
  if (config.flag("last_layer_is_full")) types.back() = LayerType::full_attention;
  const std::vector<bool> experts = read_expert_layers(config, layers);
  std::vector<LayerPlan> plans;
  for (Index i = 0; i < layers; ++i) {
    if (!config.has("layer_types")) widen_unbounded(config, types[i]);
    const bool alone = types[i] == LayerType::mlp || types[i] == LayerType::moe;
    LayerPlan& plan =
        plans.emplace_back(LayerPlan{types[i], alone ? types[i] == LayerType::moe : experts[i]});
    if (!alone && config.flag("one_block_a_layer")) plan.fields["has_feed_forward"] = false;
    set_heads_by_type(config, plan);
  }
  mark_shared_indexers(config, plans);
  mark_shared_keys(config, plans);
  apply_per_layer_config(config, plans);
  if (const Json* blocks = config.find("block_configs")) {
    if (!blocks->is_array() || std::ssize(*blocks) != layers) {
      throw config.error("block_configs",
                         fmt::format("must have one entry for each of {} layers", layers));
    }
    for (Index i = 0; i < layers; ++i) apply_block_config(config, blocks->at(i), plans[i]);
  }
  return plans;
}

}  // namespace ringcast
