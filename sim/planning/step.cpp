#include "sim/planning/step.hpp"

#include <nlohmann/json.hpp>

#include "sim/planning/search.hpp"
#include "sim/result/collective.hpp"

namespace ringcast {
namespace {

// A mask with a window is taken to be meant for every layer.
int separate_window_layers(const Scenario& problem) {
  const auto& model = problem.training->model;
  const bool mixed = model && model->full_layers() > 0 && !has_window(problem.job.mask.kind);
  return mixed ? model->window_layers : 0;
}

// The fastest split that leaves tokens on the ranks where the other layers have them.
std::optional<Prediction> plan_windows(Settings settings, const Scenario& main,
                                       Bytes memory_limit) {
  for (const std::string_view key : planned_keys()) settings.erase(key);
  settings.erase("kernel");
  const Split& split = main.job.split;
  if (split.ring > 1) settings.set("layout", std::string(name_of(split.layout)));
  Search search = search_splits(settings, resolve_problem(settings), {memory_limit});
  if (search.plans.empty()) return std::nullopt;
  return std::move(search.plans.front());
}

LayerKind window_layers(const Prediction& main, std::optional<Bytes> limit,
                        std::vector<std::string>& notes) {
  const Scenario& scenario = main.scenario;
  const Model& model = *scenario.training->model;
  const Job& job = scenario.job;
  const int layers = model.window_layers;
  Settings settings = settings_of(scenario);
  settings.set("mask", model.causal ? "causal_sliding_window" : "full_sliding_window");
  settings.set("window", std::to_string(model.window));

  std::optional<Prediction> prediction;
  if (limit) prediction = plan_windows(settings, scenario, *limit);
  try {
    if (!prediction) prediction = predict(resolve(settings));
  } catch (const InputError& refusal) {
    prediction = plan_windows(settings, scenario, {std::numeric_limits<std::int64_t>::max()});
    notes.push_back(fmt::format(
        "The {} window layers cannot run this split ({}), so they are priced {}.", layers,
        refusal.what(),
        prediction ? "with the fastest that can" : "as full attention, which is another model"));
    if (!prediction) return {layers, main};
  }
  if (has_documents(job.mask.kind)) {
    notes.emplace_back("Window layers are priced without the documents' edges, a little too high.");
  }
  if (job.split.gpus() == job.split.tensor_parallel) return {layers, *prediction};
  const Index row = Index{job.shape.batch} *
                    ceil_div(job.shape.kv_heads, job.split.tensor_parallel) *
                    (job.shape.head_dim + job.shape.v_head_dim) * size_of(job.shape.type);
  const Index halo = std::min(model.window * (model.causal ? 1 : 2), job.mask.tokens);
  return {layers, *prediction, Bytes{row * halo}};
}

// With sequence parallelism, each of a layer's two blocks gathers its input and scatters its
// output.
Seconds tensor_parallel_time(const Scenario& scenario) {
  const Training& training = *scenario.training;
  Machine group = scenario.machine;
  group.gpus = scenario.job.split.tensor_parallel;
  if (group.gpus == 1 || !training.model) return {};
  const Topology topology(group.cluster, group.gpus);
  const auto rows = static_cast<Index>(std::ceil(scenario.batch_tokens() / scenario.machine.gpus));
  const Bytes size{rows * group.gpus * training.model->hidden * size_of(scenario.job.shape.type)};
  const Seconds pair = time_collective(group, topology, CollectiveKind::all_gather, size) +
                       time_collective(group, topology, CollectiveKind::reduce_scatter, size);
  return pair * 2 * (training.recompute == Recompute::none ? 2 : 3) * training.layers;
}

std::vector<std::string> left_out_of(const Scenario& scenario) {
  const Training& training = *scenario.training;
  std::vector<std::string> items;
  const auto add = [&](bool applies, std::string item) {
    if (applies) items.push_back(std::move(item));
  };
  const bool estimates_time = training.model && !training.other_time;
  add(!training.model && !training.other_time, "all time outside attention");
  add(!training.model && !training.other_memory, "all memory outside attention");
  add(estimates_time, "norms, activation functions, the loss and the optimizer");
  add(estimates_time, "transfers of weights and gradients, expert routing and pipeline bubbles");
  add(estimates_time && training.model->linear_layers > 0,
      "the linear-attention layers' own kernels");
  add(training.model && !training.other_memory,
      "memory for logits, gathered weights, NCCL and fragmentation");
  add(!has_backward(scenario.job.kernel), "attention's backward pass, which this kernel lacks");
  return items;
}

Json kind_json(const LayerKind& kind) {
  const Prediction& prediction = kind.prediction;
  Json json{{"layers", kind.layers},
            {"mask", name_of(prediction.scenario.job.mask.kind)},
            {"time_ms", to_ms(prediction.total.time)},
            {"forward_sent_bytes", prediction.forward.sent.value}};
  if (kind.least_sent) json["least_forward_sent_bytes"] = kind.least_sent->value;
  json["scenario"] = to_json(prediction.scenario);
  return json;
}

}  // namespace

int main_layers(const Scenario& problem) {
  if (!problem.training) return 1;
  const Training& training = *problem.training;
  return training.layers - separate_window_layers(problem) -
         (training.model ? training.model->linear_layers : 0);
}

Seconds dense_time(const Scenario& problem) {
  if (!problem.training) return {};
  const Machine& machine = problem.machine;
  const FlopRate rate =
      machine.cluster.gpu.peak * machine.profile->at("gpu.matmul_efficiency").value;
  // Every layer waits for its slowest GPU.
  double slowest = 1;
  for (const auto& [rank, speed] : machine.cluster.gpu_speeds) {
    if (rank < machine.gpus) slowest = std::min(slowest, speed);
  }
  return problem.training->other_time.value_or(
      problem.training->dense_flops(problem.batch_tokens()) / (rate * (machine.gpus * slowest)));
}

std::optional<StepEstimate> estimate_step(const Prediction& prediction,
                                          std::optional<Bytes> window_limit) {
  const Scenario& scenario = prediction.scenario;
  if (!scenario.training) return std::nullopt;
  const Training& training = *scenario.training;
  const int gpus = scenario.machine.gpus;
  StepEstimate step{{{main_layers(scenario), prediction}}};
  if (separate_window_layers(scenario) > 0) {
    step.kinds.push_back(window_layers(prediction, window_limit, step.notes));
  }
  for (const LayerKind& kind : step.kinds) {
    const Prediction& layer = kind.prediction;
    const Seconds again = training.recompute == Recompute::full ? layer.forward.time : Seconds{};
    step.attention += (layer.total.time + again) * kind.layers;
    step.attention_memory = std::max(step.attention_memory, layer.total.peak_memory);
  }
  if (!training.other_time) {
    step.dense = dense_time(scenario);
    step.tensor_parallel = tensor_parallel_time(scenario);
  }
  step.time = step.attention + training.other_time.value_or(step.dense + step.tensor_parallel);
  step.tokens_per_second = scenario.batch_tokens() / step.time.count();
  step.gpu_hours_per_billion_tokens = 1e9 / step.tokens_per_second * gpus / 3600;

  if (!training.other_memory) {
    step.state_memory = training.state_memory(gpus);
    step.activation_memory = training.activation_memory(scenario.batch_tokens() / gpus);
  }
  step.memory =
      step.attention_memory + training.memory_besides_attention(scenario.batch_tokens(), gpus);
  step.fits = step.memory <= scenario.machine.cluster.gpu.memory;
  step.left_out = left_out_of(scenario);
  return step;
}

Json to_json(const StepEstimate& step) {
  const Training& training = step.training();
  Json kinds = Json::array();
  for (const LayerKind& kind : step.kinds) kinds.push_back(kind_json(kind));
  const auto origin = [&](bool given) {
    return given ? "given" : training.model ? "estimated" : "left out";
  };
  return {{"validated", false},
          {"time_ms", to_ms(step.time)},
          {"attention_ms", to_ms(step.attention)},
          {"other_ms", to_ms(step.time - step.attention)},
          {"other_time_is", origin(training.other_time.has_value())},
          {"dense_ms", to_ms(step.dense)},
          {"tensor_parallel_ms", to_ms(step.tensor_parallel)},
          {"tokens_per_second", step.tokens_per_second},
          {"gpu_hours_per_billion_tokens", step.gpu_hours_per_billion_tokens},
          {"memory_bytes", step.memory.value},
          {"attention_memory_bytes", step.attention_memory.value},
          {"other_memory_is", origin(training.other_memory.has_value())},
          {"state_memory_bytes", step.state_memory.value},
          {"activation_memory_bytes", step.activation_memory.value},
          {"fits", step.fits},
          {"parameters", training.model ? Json(training.model->parameters) : Json()},
          {"layer_kinds", kinds},
          {"left_out", step.left_out},
          {"notes", step.notes}};
}

Json to_json(const Prediction& prediction, const std::optional<StepEstimate>& step) {
  Json json = to_json(prediction);
  if (step) json["step"] = to_json(*step);
  return json;
}

}  // namespace ringcast
