#include "calibration/run.hpp"

#include <set>

namespace ringcast {

PassPrediction MeasuredRun::predict_with(const Profile& profile) const {
  Scenario priced = scenario;
  priced.machine = priced_by(std::move(priced.machine), profile);
  return predict(priced, {.threads = 1, .forward_only = row.pass == Pass::forward}).pass(row.pass);
}

std::optional<std::string> MeasuredRun::impossibility() const {
  FlopRate rate = row.rate_per_gpu.value_or(FlopRate{});
  if (row.time) {
    double pairs = 0;
    for (const Pack& pack : scenario.packs) {
      pairs += Mask(scenario.job.mask, pack, scenario.job.shape.kv_heads).pairs();
    }
    const double shares = static_cast<double>(scenario.packs.size()) * scenario.machine.gpus;
    rate = std::max(rate, scenario.job.flops(pairs / shares, row.pass) / *row.time);
  }
  const Gpu& gpu = scenario.machine.cluster.gpu;
  if (rate <= gpu.peak) return std::nullopt;
  return fmt::format(
      "impossible: {:.0f} TFLOP/s a GPU beats the {}'s peak of {:.0f}. Context parallelism may "
      "have "
      "been off, the timer may not have waited for the GPU, or tokens may not be the whole "
      "sequence",
      to_tflops(rate), gpu.name, to_tflops(gpu.peak));
}

void at_row(const std::string& place, const std::function<void()>& work) {
  try {
    work();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).starts_with(place)) throw;
    throw InputError("{}: {}", place, error.what());
  }
}

std::vector<MeasuredRun> resolve_runs(const std::vector<RunMeasurement>& rows) {
  std::vector<MeasuredRun> runs;
  std::map<std::string, std::set<int>> sizes;
  for (const RunMeasurement& row : rows) {
    at_row(row.place, [&] {
      const Scenario& scenario = runs.emplace_back(MeasuredRun{row, resolve(row.keys)}).scenario;
      if (row.pass != Pass::forward && !has_backward(scenario.job.kernel)) {
        throw InputError("pass = {}: {} has only a forward pass", name_of(row.pass),
                         name_of(scenario.job.kernel));
      }
      sizes[row.source].insert(scenario.machine.gpus);
    });
  }
  for (MeasuredRun& run : runs) {
    const int gpus = run.scenario.machine.gpus;
    if (gpus == 1) {
      run.group = fmt::format("{}, {} on {}", run.row.source, name_of(run.scenario.job.kernel),
                              run.scenario.machine.cluster.gpu.name);
    } else if (sizes[run.row.source].size() > 1) {
      run.group = fmt::format("{}, {} GPUs", run.row.source, gpus);
    } else {
      run.group = fmt::format("{}, {} tokens", run.row.source,
                              describe_tokens(run.scenario.job.mask.tokens));
    }
  }
  return runs;
}

}  // namespace ringcast
