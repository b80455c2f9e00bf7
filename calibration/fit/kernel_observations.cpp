#include <cmath>

#include "calibration/fit/observation_parts.hpp"
#include "calibration/fit/observations.hpp"
#include "sim/costs/attention_cost.hpp"

namespace ringcast {
namespace {

std::vector<Pass> passes_in(Pass pass) {
  return pass == Pass::total ? std::vector{Pass::forward, Pass::backward} : std::vector{pass};
}

std::string shape_key(const Scenario& scenario) {
  std::string key;
  for (const auto& [name, value] : scenario.keys) {
    if (name == "strategy") break;
    if (name != "cluster") key += value + " ";
  }
  return key;
}

Freedom kernel_freedom(const std::string& prefix, std::string_view field, const Profile& prior) {
  Freedom freedom{prefix + std::string(field), 0.7};
  if (prior.at(freedom.parameter).basis != Basis::assumed) freedom.spread = 0.3;
  if (field == "efficiency") freedom.spread = 0.5;
  if (field.ends_with("_factor")) freedom.spread = field == "causal_factor" ? 0.05 : 0.15;
  if (field == "mixed_factor" || field.starts_with("head_")) freedom.spread = 0.5;
  if (field == "memory_efficiency" || field == "padding_cost") freedom.spread = 0.15;
  if (field == "idle_cost") freedom.spread = 0.3;
  return freedom;
}

// Of each pack. The bare kernel's time needs no simulation, so its work is counted once.
struct PackWork {
  Work work;
  Flops flops;
  MaskSpec mask;
};
using KernelWork = std::vector<PackWork>;

KernelWork kernel_work(const MeasuredRun& run) {
  const Job& job = run.scenario.job;
  KernelWork packs;
  for (const Pack& pack : run.scenario.packs) {
    const Mask mask(job.mask, pack, job.shape.kv_heads);
    packs.push_back({job.undivided_work(mask), job.flops(mask.pairs(), run.row.pass), mask.spec()});
  }
  return packs;
}

Use bare_kernel_use(const Job& job, Pass pass, const KernelWork& packs) {
  KernelUsage usage;
  for (const auto& [work, flops, mask] : packs) {
    const double maps = is_block_sparse(job.mask.kind) ? job.shape.kv_heads : 1;
    usage += KernelUsage::of_one_call(flops / FlopRate{1}, static_cast<double>(mask.tokens),
                                      static_cast<double>(work.pairs) / maps,
                                      1.0 * job.shape.batch * job.shape.heads);
  }
  return kernel_use(job, pass, usage);
}

Seconds bare_time(const MeasuredRun& run, const KernelParameters& parameters, Pass pass,
                  const PackWork& pack) {
  const Job& job = run.scenario.job;
  return AttentionCost(parameters, run.scenario.machine.cluster.gpu, job.kernel, pass, job.mask,
                       job.shape)
      .time(pack.work, pack.mask.tokens, pack.mask.kv_tokens, job.shape.heads, job.shape.kv_heads);
}

// Most overheads belong to code paths that a timing does not take. Leaving them out keeps the fit
// quick, and credits each parameter to the timings that it rests on.
bool depends_on(const MeasuredRun& run, Pass pass, const KernelWork& packs,
                KernelParameters::Member member) {
  // With memory out of the way, the tiles decide the time.
  const KernelParameters plain{.efficiency = 0.5, .block_us = 1, .memory_efficiency = 1e9};
  if (member == &KernelParameters::memory_efficiency) return true;
  KernelParameters changed = plain;
  changed.*member += 0.5;
  return std::any_of(packs.begin(), packs.end(), [&](const PackWork& pack) {
    return bare_time(run, changed, pass, pack) != bare_time(run, plain, pass, pack);
  });
}

std::function<double(const Profile&)> kernel_error(const MeasuredRun& run,
                                                   const KernelWork& packs) {
  const Job& job = run.scenario.job;
  return [&run, &job, packs](const Profile& profile) {
    std::vector<Seconds> times(packs.size());
    for (const Pass pass : passes_in(run.row.pass)) {
      const KernelParameters parameters = KernelParameters::read(profile, job.kernel, pass);
      for (std::size_t i = 0; i < packs.size(); ++i) {
        times[i] += bare_time(run, parameters, pass, packs[i]);
      }
    }
    const auto count = static_cast<double>(packs.size());
    Seconds time{};
    FlopRate rate;
    for (std::size_t i = 0; i < packs.size(); ++i) {
      time += times[i] / count;
      rate += packs[i].flops / times[i] / count;
    }
    return std::log(run.time_ratio(time, rate));
  };
}

}  // namespace

std::vector<Observation> observe_kernels(const std::vector<MeasuredRun>& runs,
                                         const Profiles& priors) {
  std::vector<Observation> observations;
  FoldDealer folds;
  for (const MeasuredRun& run : runs) {
    if (run.scenario.machine.gpus > 1) continue;
    const Job& job = run.scenario.job;
    const KernelWork packs = kernel_work(run);
    Observation row = observation_of(run, folds.fold_of(shape_key(run.scenario)));
    for (const Pass pass : passes_in(run.row.pass)) {
      for (const auto& [field, member] : KernelParameters::fields()) {
        if (!depends_on(run, pass, packs, member)) continue;
        row.freedoms.push_back(kernel_freedom(KernelParameters::prefix(job.kernel, pass), field,
                                              priors.at(run.gpu())));
      }
      row.covers.push_back(bare_kernel_use(job, pass, packs));
    }
    row.log_error = kernel_error(run, packs);
    observations.push_back(std::move(row));
  }
  return observations;
}

}  // namespace ringcast
