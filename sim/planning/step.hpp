// A training step, estimated around the predicted attention layer. Only that layer is validated.
//
//   step = layers x attention (forward again under full recomputation)
//        + dense FLOPs / (GPUs x peak x the profile's matmul efficiency)
//        + tensor parallelism's all-gathers and reduce-scatters, none of them hidden
#pragma once

#include "sim/result/prediction.hpp"

namespace ringcast {

// The layers that share one mask and one shape of heads.
struct LayerKind {
  int layers = 0;
  Reach reach = Reach::full;  // As the model describes it, if there is a model.
  Prediction prediction;
  // For a window layer: the forward bytes that a rank would need from its neighbours if its shard
  // were contiguous.
  std::optional<Bytes> least_sent;
};

struct StepEstimate {
  std::vector<LayerKind> kinds;
  Seconds attention{};
  Seconds dense{};  // These two are 0 if the user measured the time outside attention.
  Seconds tensor_parallel{};
  Seconds time{};
  double tokens_per_second = 0;
  double gpu_hours_per_billion_tokens = 0;

  Bytes attention_memory;
  Bytes state_memory;  // This and the next are 0 if the user measured the memory outside attention.
  Bytes activation_memory;
  Bytes memory;
  bool fits = false;

  std::vector<std::string> left_out;
  std::vector<std::string> notes;

  [[nodiscard]] const Training& training() const {
    return *kinds.front().prediction.scenario.training;
  }
};

// Returns nothing if the scenario does not describe a training step. A model's other kinds of layer
// keep the predicted layer's split if their library can run it. If `memory_limit` is given, each
// kind gets the fastest split within it instead. Throws an InputError if no split can run some
// kind.
std::optional<StepEstimate> estimate_step(const Prediction& prediction,
                                          std::optional<Bytes> memory_limit = std::nullopt);

// The number of layers that run the scenario's own mask, and a step's time outside attention.
int main_layers(const Scenario& problem);
Seconds dense_time(const Scenario& problem);

Json to_json(const StepEstimate& step);
// A prediction's JSON, with `step` if there is one.
Json to_json(const Prediction& prediction, const std::optional<StepEstimate>& step);

}  // namespace ringcast
