#include "sim/planning/step.hpp"

#include "sim/planning/search.hpp"
#include "sim/planning/step_range.hpp"
#include "sim/scenario/model_layer.hpp"

namespace ringcast {
namespace {

// Finds the fastest split of this layer that keeps each token on the rank where `main` has it.
std::optional<Prediction> plan_layer(const Settings& layer, const Scenario& beside,
                                     Bytes memory_limit) {
  const Split& main = beside.job.split;
  const Settings settings = splits_beside(layer, main);
  const Scenario problem = resolve_problem(settings, beside.shared_packs);
  SearchOptions options{memory_limit};
  // A job that has both all-to-all groups and rings must use the same groups in every layer.
  const auto has_two_levels = [](const Split& split) {
    return split.ulysses > 1 && split.ring > 1;
  };
  for (const auto& [choices, job] : list_candidates(settings, problem).legal) {
    const bool regroups =
        job.split.ulysses != main.ulysses || job.split.placement != main.placement;
    if (has_two_levels(main) && has_two_levels(job.split) && regroups)
      options.excluded.push_back(choices);
  }
  Search search = search_splits(settings, problem, options);
  if (search.plans.empty()) return std::nullopt;
  return std::move(search.plans.front());
}

Scenario split_kind(const Scenario& main, const AttentionKind& kind, std::optional<Bytes> limit,
                    std::vector<std::string>& notes) {
  const Settings settings = settings_for_kind(settings_of(main), main, kind);
  if (auto planned = limit ? plan_layer(settings, main, *limit) : std::nullopt)
    return std::move(planned->scenario);
  try {
    return resolve(settings, main.shared_packs);
  } catch (const InputError& refusal) {
    auto planned = plan_layer(settings, main, {std::numeric_limits<std::int64_t>::max()});
    if (!planned) throw no_split_beside(kind, refusal);
    notes.push_back(
        fmt::format("This split cannot run {} ({}), so they are priced with the fastest that can.",
                    describe(kind), refusal.what()));
    return std::move(planned->scenario);
  }
}

// `layer_of` gives the scenario of each kind of layer but the first.
template <class LayerOf>
StepJob job_of(const Scenario& scenario, LayerOf layer_of) {
  StepJob job{scenario.whole_machine(),
              scenario.degrees,
              *scenario.training,
              {},
              scenario.pack_origin.seed.has_value()};
  for (const AttentionKind& kind : layer_kinds_of(scenario)) {
    const Scenario layer = job.attention.empty() ? scenario : layer_of(kind);
    job.attention.push_back({layer.job, layer.packs, kind.layers});
  }
  return job;
}

std::optional<Bytes> least_window_bytes(const Job& job) {
  const auto flags = flags_of(job.mask.kind);
  if (!flags || !flags->window || job.indexer || job.split.gpus() == job.split.tensor_parallel)
    return std::nullopt;
  const Index row = Index{job.shape.batch} *
                    ceil_div(job.shape.kv_heads, job.split.tensor_parallel) *
                    (job.shape.head_dim + job.shape.v_head_dim) * size_of(job.shape.type);
  return Bytes{row * std::min(job.mask.window * (flags->causal ? 1 : 2), job.mask.tokens)};
}

const Scenario& add_layer_kind(const Scenario& main, const AttentionKind& kind,
                               std::optional<Bytes> limit, int threads, StepEstimate& step) {
  LayerKind& priced = step.kinds.emplace_back(
      LayerKind{static_cast<int>(kind.layers.size()), kind.attention.reach,
                predict(split_kind(main, kind, limit, step.notes), {threads})});
  const Job& job = priced.prediction.scenario.job;
  priced.least_sent = least_window_bytes(job);
  if (job.indexer && !main.job.indexer) step.notes.push_back(indexed_attention_note(job));
  const MaskKind given = main.job.mask.kind;
  const auto flags = flags_of(given);
  if (job.mask.kind != given && (!flags || flags->causal != main.training->model->causal)) {
    step.notes.push_back(
        fmt::format("mask {} is not applied to {}.", name_of(given), describe(kind)));
  }
  return priced.prediction.scenario;
}

// On one stage, with the layers shared evenly among the stages.
Seconds attention_alone(const StepEstimate& step) {
  const Training& training = step.training();
  Seconds time{};
  for (const LayerKind& kind : step.kinds) {
    const Prediction& layer = kind.prediction;
    const bool repeats = training.recompute == Recompute::full && !layer.scenario.job.is_prefill();
    time += (layer.total.time + (repeats ? layer.forward.time : Seconds{})) * kind.layers;
  }
  return time * training.micro_batches / step.scenario().degrees.pipeline;
}

void simulate_model(const StepJob& job, const StepOptions& options, StepEstimate& step) {
  SettledStep settled = settle_step(job, options);
  step.gradient_type = settled.job.gradient_type();
  if (step.gradient_type != job.gradient_type()) {
    step.notes.push_back(
        fmt::format("It fits only with gradient_dtype {}, which these figures assume.",
                    name_of(step.gradient_type)));
  }
  step.memory = settled.simulated.fullest().memory.total;
  step.needed_memory = settled.needed;
  step.time = settled.simulated.time;
  const TimeSpent& spent = settled.simulated.busiest().time;
  step.attention = spent[Spent::attention] + spent[Spent::context_parallel];
  step.simulated = std::move(settled.simulated);
}

std::vector<std::string> left_out_of(const StepEstimate& step) {
  const Scenario& scenario = step.kinds.front().prediction.scenario;
  const Training& training = *scenario.training;
  std::vector<std::string> items;
  const auto add = [&](bool applies, std::string item) {
    if (applies) items.push_back(std::move(item));
  };
  const bool estimates_time = training.model && !training.other_time;
  add(!training.model && !training.other_time, "all time outside attention");
  add(!training.model && !training.other_memory, "all memory outside attention");
  add(estimates_time && training.model->experts() > 0, "uneven routing among the experts");
  add(estimates_time && !scenario.job.is_prefill(),
      "loading data, evaluation and saving checkpoints");
  if (estimates_time) {
    const Model& model = *training.model;
    const auto recurrent =
        std::count_if(model.layers.begin(), model.layers.end(),
                      [](const Layer& layer) { return layer.recurrence.has_value(); });
    add(recurrent > 0, fmt::format("the scans, their memory and the transfers of {} Mamba, "
                                   "linear-attention or convolution layers",
                                   recurrent));
    add(model.has_uncounted_tensors && !scenario.job.is_prefill() &&
            !training.fuses(Fusible::activation),
        "some tensors that this family's eager layers save, so it may need more memory");
    items.insert(items.end(), model.left_out.begin(), model.left_out.end());
  }
  for (const LayerKind& kind : step.kinds) {
    const Split& split = kind.prediction.scenario.job.split;
    add(kind.reach == Reach::chunked && split.ring > 1 && split.layout != LayoutKind::contiguous,
        "moving tokens for the chunked layers, which deal out each chunk as a document");
  }
  add(!training.offloads.empty(), "whether the host has the memory for what is offloaded");
  add(!scenario.job.has_backward() && !scenario.job.is_prefill(),
      "attention's backward pass, which this kernel lacks");
  return items;
}

}  // namespace

bool has_step(const Scenario& scenario) {
  return scenario.training && !scenario.training->layer_alone;
}

StepJob step_job(const Scenario& scenario) {
  std::vector<std::string> notes;
  return job_of(scenario, [&](const AttentionKind& kind) {
    return split_kind(scenario, kind, std::nullopt, notes);
  });
}

std::optional<StepEstimate> estimate_step(const Prediction& prediction,
                                          std::optional<Bytes> memory_limit,
                                          const StepOptions& options) {
  const Scenario& scenario = prediction.scenario;
  if (!has_step(scenario)) return std::nullopt;
  const Training& training = *scenario.training;
  StepEstimate step{{{training.layers, Reach::full, prediction}}};
  if (training.model) {
    const AttentionKind main = layer_kinds_of(scenario).front();
    step.kinds.front().layers = static_cast<int>(main.layers.size());
    step.kinds.front().reach = main.attention.reach;
    const StepJob job = job_of(scenario, [&](const AttentionKind& kind) {
      return add_layer_kind(scenario, kind, memory_limit, options.threads, step);
    });
    simulate_model(job, options, step);
  }
  for (const LayerKind& kind : step.kinds)
    step.attention_memory = std::max(step.attention_memory, kind.prediction.total.peak_memory);
  if (!step.time_is_simulated()) {
    step.attention = attention_alone(step);
    step.time = step.attention + training.other_time.value_or(Seconds{});
  }
  if (!step.memory_is_simulated()) {
    step.memory = step.attention_memory + training.other_memory.value_or(Bytes{});
    step.needed_memory = step.memory;
  }
  const Gpu& gpu = scenario.machine.cluster.gpu;
  const int gpus = scenario.degrees.gpus();
  step.fits = step.needed_memory <= gpu.memory;
  const double tokens = scenario.batch_tokens() * training.micro_batches * scenario.degrees.data;
  step.tokens_per_second = tokens / step.time.count();
  step.gpu_hours_per_billion_tokens = 1e9 / step.tokens_per_second * gpus / 3600;
  if (step.simulated) step.mfu = step.simulated->model_flops / (gpu.peak * gpus) / step.time;
  step.left_out = left_out_of(step);
  add_step_range(step, *scenario.machine.profile);
  return step;
}

}  // namespace ringcast
