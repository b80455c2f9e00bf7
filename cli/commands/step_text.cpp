#include "cli/commands/step_text.hpp"

#include "cli/table.hpp"

namespace ringcast::cli {
namespace {

std::string keys_text(const LayerKind& kind) {
  const Scenario& scenario = kind.prediction.scenario;
  const MaskSpec& mask = scenario.job.mask;
  if (kind.reach == Reach::indexed) return fmt::format("indexed, {} keys a query", mask.window + 1);
  if (kind.reach == Reach::chunked)
    return fmt::format("independent chunks of {}", scenario.training->attention().span);
  return std::string(name_of(mask.kind));
}

void add_step_times(const StepEstimate& step, std::vector<Row>& rows) {
  const Training& training = step.training();
  rows.push_back({"Time", describe(step.time)});
  rows.push_back({"  attention", fmt::format("{} ({})", describe(step.attention),
                                             percent(step.attention / step.time, 0))});
  for (const LayerKind& kind : step.kinds) {
    const Job& job = kind.prediction.scenario.job;
    const Job& main = step.kinds.front().prediction.scenario.job;
    std::string text =
        fmt::format("{} each, {}", describe(kind.prediction.total.time), keys_text(kind));
    if (job.shape != main.shape) {
      text += fmt::format(", {}:{} heads of {}", job.shape.heads, job.shape.kv_heads,
                          job.shape.head_dim);
    }
    if (describe(job.split) != describe(main.split)) text += ", by " + describe(job.split);
    if (kind.least_sent) {
      text += fmt::format("; sends {} forward, where contiguous shards need {}",
                          describe(kind.prediction.forward.sent), describe(*kind.least_sent));
    }
    rows.push_back({fmt::format("    {} layers", kind.layers), text});
  }
  if (training.other_time) rows.push_back({"  the rest, as given", describe(*training.other_time)});
  if (step.dense.count() > 0) rows.push_back({"  dense layers", describe(step.dense)});
  if (step.tensor_parallel.count() > 0) {
    rows.push_back({"  tensor-parallel transfers", describe(step.tensor_parallel)});
  }
  rows.push_back({"Tokens a second", fmt::format("{:.0f} over all GPUs", step.tokens_per_second)});
  rows.push_back(
      {"GPU-hours", fmt::format("{:.1f} for a billion tokens", step.gpu_hours_per_billion_tokens)});
}

}  // namespace

std::string step_text(const std::optional<StepEstimate>& step) {
  if (!step) return {};
  const Training& training = step->training();
  const Machine& machine = step->kinds.front().prediction.scenario.machine;
  std::vector<Row> rows;
  add_step_times(*step, rows);
  rows.push_back(
      {"Memory", fmt::format("{}: {} of {}", step->fits ? "fits" : "DOES NOT FIT",
                             describe(step->memory), describe(machine.cluster.gpu.memory))});
  rows.push_back({"  attention", describe(step->attention_memory)});
  if (training.other_memory) {
    rows.push_back({"  the rest, as given", describe(*training.other_memory)});
  } else if (training.model) {
    rows.push_back({"  weights and optimizer",
                    fmt::format("{}: {:.3g} billion parameters, sharded over all {} GPUs",
                                describe(step->state_memory), training.model->parameters() / 1e9,
                                machine.gpus)});
    rows.push_back({"  activations", describe(step->activation_memory)});
  }
  for (const std::string& item : step->left_out) {
    rows.push_back({&item == &step->left_out.front() ? "Left out" : "", item});
  }
  for (const std::string& note : step->notes) rows.push_back({"Note", note});
  return fmt::format("\nTraining step, with recompute {}: an estimate, not validated\n{}",
                     name_of(training.recompute), format_table(rows, 2));
}

}  // namespace ringcast::cli
