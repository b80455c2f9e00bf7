// Reads a transformers decoder or encoder: one stack of layers between embeddings and logits.
#include <algorithm>

#include "sim/model/readers.hpp"

namespace ringcast {
namespace {

std::optional<Reach> reach_of(LayerType type) {
  switch (type) {
    case LayerType::full_attention:
    case LayerType::hybrid:
      return Reach::full;
    case LayerType::indexed_attention:
      return Reach::indexed;
    case LayerType::sliding_attention:
      return Reach::window;
    case LayerType::chunked_attention:
      return Reach::chunked;
    default:
      return std::nullopt;
  }
}

bool is_causal_model(const Config& config) {
  // In Gemma, the value "vision" makes only image tokens bidirectional, so the text stays causal.
  const std::string both_ways = "use_bidirectional_attention";
  const std::string where = config.text(both_ways);
  if (where.empty() ? config.flag(both_ways) : where != "vision") return false;
  return config.flag("is_causal", true);
}

Layer read_layer(const Config& whole, const Model& model, const LayerPlan& plan) {
  const Config config = whole.with(plan.fields);
  Layer layer;
  if (const auto reach = reach_of(plan.type)) add_attention(config, model, *reach, layer);
  if (plan.type == LayerType::linear_attention || plan.type == LayerType::hybrid) {
    add_recurrence(config, model, layer);
  }
  if (config.flag("has_feed_forward", true)) {
    (plan.has_experts ? add_expert_block : add_dense_block)(config, model, layer);
  }
  if (const Index count = config.count("square_matrices", 0).value_or(0); count > 0) {
    layer.weights.add({model.hidden, model.hidden, count, count});
  }
  if (const Index own = config.count("hidden_size_per_layer_input", 0).value_or(0); own > 0) {
    layer.weights.add({config.required("vocab_size_per_layer_input"), own, 1, 0});
    layer.weights.add({model.hidden, own, 3, 3});
  }
  return layer;
}

void add_embeddings(const Config& config, Model& model) {
  if (!config.flag("has_vocabulary", true)) return;
  model.vocabulary = config.required("vocab_size");
  model.ties_embeddings = config.flag("tie_word_embeddings");
  model.outer.add({model.hidden, model.vocabulary, model.ties_embeddings ? 1 : 2});
}

}  // namespace

void read_language_model(const Config& config, Model& model) {
  model.hidden = config.required("hidden_size");
  model.causal = is_causal_model(config);
  model.normalizes_heads = config.flag("normalizes_heads");
  model.normalizes_outputs = config.flag("normalizes_outputs");
  model.has_biased_experts = config.flag("has_biased_experts");
  model.scales_norms_in_fp32 = config.flag("scales_norms_in_fp32");
  model.has_fp32_router = config.flag("has_fp32_router");
  model.scales_experts_in_fp32 = config.flag("scales_experts_in_fp32");
  model.has_uncounted_tensors = config.flag("has_uncounted_tensors");
  const std::vector<LayerPlan> plans = read_layer_plans(config);
  for (auto plan = plans.begin(); plan != plans.end(); ++plan) {
    const auto alike = std::find(plans.begin(), plan, *plan);
    model.layers.push_back(alike == plan ? read_layer(config, model, *plan)
                                         : model.layers[alike - plans.begin()]);
  }
  if (model.attention_kinds().empty())
    throw config.refusal("layer_types", "has no attention layer");
  add_embeddings(config, model);

  if (config.is_nested())
    model.left_out.emplace_back(
        "the encoders of images and sound, and any mask of their tokens' own");
  if (config.count("num_nextn_predict_layers", 0).value_or(0) > 0) {
    model.left_out.emplace_back("the multi-token prediction layers");
  }
}

}  // namespace ringcast
