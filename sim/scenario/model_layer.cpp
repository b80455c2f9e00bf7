#include "sim/scenario/model_layer.hpp"

#include <fmt/format.h>

#include <numeric>

#include "sim/support/limits.hpp"

namespace ringcast {
namespace {

// A causal window of this size computes as many pairs as the layer does.
std::optional<Index> own_window(const LayerAttention& attention) {
  if (attention.reach == Reach::window) return attention.span;
  if (attention.reach == Reach::indexed) return attention.span - 1;
  return std::nullopt;
}

bool reaches_everything(const LayerAttention& attention, Index tokens) {
  return (attention.reach == Reach::window && attention.span >= tokens - 1) ||
         (attention.reach == Reach::chunked && attention.span >= tokens);
}

bool has_users_window(const Scenario& problem) {
  const MaskSpec& mask = problem.job.mask;
  return has_window(mask.kind) && own_window(problem.training->attention()) != mask.window;
}

// Chunks are counted from the start of the sequence, not of each document.
std::vector<Index> cut_into_chunks(const std::vector<Index>& documents, Index chunk) {
  std::vector<Index> pieces;
  Index position = 0;
  for (const Index length : documents) {
    for (const Index end = position + length; position < end; position += pieces.back()) {
      pieces.push_back(std::min(end - position, chunk - position % chunk));
    }
  }
  return pieces;
}

void apply_chunks(const Model& model, Index chunk, MaskFlags flags, Job& job, Packs& packs) {
  const Index chunks = ceil_div(packs.tokens, chunk);
  if (chunks > limits::kDocuments || chunks * std::ssize(packs.packs) > limits::kTotalDocuments) {
    throw InputError(
        "{}: attention_chunk_size = {}: makes more chunks than the limit of {} in a pack, or {} in "
        "all",
        model.name, chunk, limits::kDocuments, limits::kTotalDocuments);
  }
  for (Pack& pack : packs.packs) {
    pack.documents =
        cut_into_chunks(flags.documents ? pack.documents : std::vector{packs.tokens}, chunk);
  }
  if (!flags.documents)
    packs.origin.documents = fmt::format("{}", fmt::join(packs.packs.front().documents, " "));
  job.mask.kind = regular_mask({.causal = flags.causal, .documents = true});
}

void apply_indexer(const Settings& given, const LayerAttention& attention, Job& job) {
  const std::string rule = fmt::format(
      "cannot go with the model's indexed attention, in which each query takes its top {} earlier "
      "keys",
      attention.span);
  const auto flags = flags_of(job.mask.kind);
  if (!flags || !flags->causal) throw given.error("mask", name_of(job.mask.kind), rule);
  if (job.mask.window != own_window(attention)) throw given.error("window", "", rule);
  if (job.mask.kv_tokens != job.mask.tokens) throw given.error("kv_tokens", "", rule);
  job.mask.kind = regular_mask({.causal = true, .window = true, .documents = flags->documents});
  job.indexer = attention.indexer;
}

// The recurrences that Megatron splits by heads.
int recurrent_heads_of(const Model& model) {
  int heads = 0;
  for (const Layer& layer : model.layers) {
    if (!layer.recurrence) continue;
    const RecurrenceKind kind = layer.recurrence->kind;
    if (kind == RecurrenceKind::gated_delta || kind == RecurrenceKind::mamba2) {
      heads = std::gcd(heads, layer.recurrence->key_heads);
    }
  }
  return heads;
}

}  // namespace

Settings with_model_keys(const Settings& given, const Training& training) {
  Settings keys;
  const auto supply = [&](std::string_view key, const auto& value) {
    keys.set(key, fmt::format("{}", value), training.model->name);
  };
  const Shape& shape = training.attention().shape;
  supply("heads", shape.heads);
  supply("head_dim", shape.head_dim);
  supply("dtype", name_of(shape.type));
  // What the model has equal stays equal when the user changes one of the pair.
  if (shape.kv_heads != shape.heads) supply("kv_heads", shape.kv_heads);
  if (shape.v_head_dim != shape.head_dim) supply("v_head_dim", shape.v_head_dim);

  const auto window = own_window(training.attention());
  if (window) supply("window", *window);
  if (!given.has("global_tokens") && !given.has("keep") && !given.has("prefix")) {
    supply("mask", name_of(regular_mask({training.model->causal, window || given.has("window"),
                                         given.has("documents")})));
  }
  keys.overlay(given);
  return keys;
}

std::optional<Latent> sent_latent(const Settings& settings,
                                  const std::optional<Training>& training) {
  const auto payload = settings.get("mla_payload", [](std::string_view text) {
    return index_of_name(text, name_list("expanded", "latent"));
  });
  if (payload.value_or(0) == 0) return std::nullopt;
  if (!training || !training->model ||
      !(training->attention().latent || training->attention().indexer)) {
    throw settings.error("mla_payload", "",
                         "needs a model with latent attention, such as deepseek-v3");
  }
  return training->attention().latent;
}

void apply_model_layer(const Settings& given, const Training& training, Job& job, Packs& packs) {
  const LayerAttention& attention = training.attention();
  job.sinks = attention.sinks;
  job.recurrent_heads = recurrent_heads_of(*training.model);
  if (attention.reach == Reach::indexed) return apply_indexer(given, attention, job);
  const auto flags = flags_of(job.mask.kind);
  if (!flags) return;
  if (!reaches_everything(attention, std::max(job.mask.tokens, job.mask.kv_tokens))) {
    if (attention.reach == Reach::chunked && !flags->window)
      apply_chunks(*training.model, attention.span, *flags, job, packs);
  } else if (!given.has("mask") && !given.has("window")) {
    // Many rings refuse a window, even one that hides nothing.
    job.mask.kind = regular_mask({.causal = flags->causal, .documents = flags->documents});
  }
}

std::string indexed_attention_note(const Job& job) {
  return fmt::format(
      "Each query's top {0} keys (index_topk) are priced as a window of {0} on {1}, and a real "
      "sparse kernel may be slower. All keys are gathered, and the indexer scores every earlier "
      "key at the rate of a matrix product. Its own keys' transfer, its sorting, its memory and "
      "its loss are left out.",
      job.mask.window + 1, name_of(job.kernel));
}

std::vector<AttentionKind> layer_kinds_of(const Scenario& problem) {
  const MaskSpec& mask = problem.job.mask;
  Model model = *problem.training->model;
  for (Layer& layer : model.layers) {
    if (!layer.attention || layer.attention->reach == Reach::indexed) continue;
    LayerAttention& attention = *layer.attention;
    if (has_users_window(problem)) {
      attention.reach = Reach::window;
      attention.span = mask.window;
    } else if (reaches_everything(attention, std::max(mask.tokens, mask.kv_tokens))) {
      attention.reach = Reach::full;
      attention.span = 0;
    }
  }
  std::vector<AttentionKind> kinds = model.attention_kinds();
  std::stable_partition(kinds.begin(), kinds.end(), [&](const AttentionKind& kind) {
    return kind.attention == model.layers[problem.training->predicted_layer].attention;
  });
  return kinds;
}

Settings settings_for_kind(Settings settings, const Scenario& problem, const AttentionKind& kind) {
  settings.set("model_layer", std::to_string(kind.layers.front()));
  // A key that the user changed holds for every layer.
  const Shape& model = problem.training->attention().shape;
  const Shape& asked = problem.job.shape;
  for (const auto& [key, member] : {std::pair{"heads", &Shape::heads},
                                    {"kv_heads", &Shape::kv_heads},
                                    {"head_dim", &Shape::head_dim},
                                    {"v_head_dim", &Shape::v_head_dim}}) {
    if (asked.*member == model.*member) settings.erase(key);
  }

  const MaskSpec& mask = problem.job.mask;
  const LayerAttention& attention = kind.attention;
  const auto window = own_window(attention);
  const bool keeps_mask = attention.reach == Reach::full
                              ? !has_window(mask.kind)
                              : attention.reach == Reach::window && has_users_window(problem);
  const MaskKind own =
      regular_mask({problem.training->model->causal, window.has_value(), has_documents(mask.kind)});
  settings.set("mask", std::string(name_of(keeps_mask ? mask.kind : own)));
  settings.erase("window");
  if (window) settings.set("window", std::to_string(*window));
  return settings;
}

std::string describe(const AttentionKind& kind) {
  return fmt::format("the model's {} {} layers", kind.layers.size(), name_of(kind.attention.reach));
}

}  // namespace ringcast
