#include "calibration/calibrate.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "calibration/fit/observations.hpp"
#include "calibration/probe_fit.hpp"

namespace ringcast {
namespace {

// Completes each row's keys, and drops the rows of other GPUs.
template <class Row>
void adopt(std::vector<Row>& rows, const Settings& keys, const Cluster& cluster,
           std::map<std::string, int>& foreign) {
  std::map<std::string, std::string> gpu_of;
  std::erase_if(rows, [&](const Row& row) {
    const Setting* own = row.keys.find("cluster");
    if (own == nullptr) return false;
    const auto [known, is_new] = gpu_of.try_emplace(own->path().string());
    if (is_new) known->second = load_cluster(*own).profile;
    if (known->second != cluster.profile) ++foreign[own->text];
    return known->second != cluster.profile;
  });
  for (Row& row : rows) {
    Settings merged = keys;
    row.keys.erase("cluster");
    merged.overlay(row.keys);
    merged.erase("profile");
    row.keys = std::move(merged);
  }
}

ErrorSummary errors_under(const std::vector<Observation>& observations, const Profiles& profiles) {
  std::vector<double> errors;
  for (const Observation& row : observations) {
    errors.push_back(std::expm1(row.log_error(profiles.at(row.gpu))));
  }
  return summarise_errors(errors);
}

void run_stage(const std::string& name, const std::vector<Observation>& observations,
               Profiles& profiles, Calibration& result) {
  if (observations.empty()) return;
  Fit fitted = fit(observations, profiles);
  result.stages.push_back({name, errors_under(observations, profiles),
                           errors_under(observations, fitted.profiles),
                           summarise_errors(held_out_errors(observations, profiles))});
  for (const auto& [gpu, changed] : fitted.changes) result.profile.overlay(changed);
  result.undetermined.insert(result.undetermined.end(), fitted.undetermined.begin(),
                             fitted.undetermined.end());
  profiles = std::move(fitted.profiles);
}

}  // namespace

Calibration calibrate(const std::vector<std::filesystem::path>& files, const Settings& keys,
                      std::optional<CollectiveKind> op) {
  if (!keys.has("cluster")) {
    throw InputError("cluster is missing: name the cluster that was measured, such as dgx-h100");
  }
  const Machine machine = resolve_machine(keys);
  const Cluster& cluster = machine.cluster;
  Measurements all;
  for (const std::filesystem::path& file : files) read_measurements(file, op, all);
  std::map<std::string, int> foreign;
  adopt(all.runs, keys, cluster, foreign);
  adopt(all.collectives, keys, cluster, foreign);
  adopt(all.probes, keys, cluster, foreign);

  Calibration result{cluster.name, {}, {}, {}, all.notes};
  for (const auto& [name, rows] : foreign) {
    result.notes.push_back(
        fmt::format("{} rows of {} are left out, as it has other GPUs.", rows, name));
  }
  std::vector<MeasuredRun> runs = resolve_runs(all.runs);
  std::erase_if(runs, [&](const MeasuredRun& run) {
    const auto cause = run.impossibility();
    if (cause) result.notes.push_back(fmt::format("{}: left out as {}.", run.row.place, *cause));
    return cause.has_value();
  });
  if (runs.empty() && all.collectives.empty() && all.probes.empty()) {
    throw InputError("no measurement is left to fit for {}{}", cluster.name,
                     result.notes.empty() ? "" : ": " + result.notes.back());
  }

  if (const Setting* earlier = keys.find("profile"))
    result.profile = Profile::read(earlier->path());
  result.profile.extend(cluster.profile);
  fit_probes(all.probes, cluster.gpu, result.profile);
  Profiles profiles{{cluster.profile, *machine.profile}};
  profiles.begin()->second.overlay(result.profile);
  run_stage("kernels", observe_kernels(runs, profiles), profiles, result);
  run_stage("collectives", observe_collectives(all.collectives), profiles, result);
  run_stage("runs", observe_runs(runs, profiles), profiles, result);

  std::set<std::string> undetermined(result.undetermined.begin(), result.undetermined.end());
  std::erase_if(undetermined, [&](const std::string& name) {
    return result.profile.parameters().contains(name);
  });
  result.undetermined.assign(undetermined.begin(), undetermined.end());
  return result;
}

Json to_json(const Calibration& calibration) {
  Json json{{"format", kResultFormat}, {"cluster", calibration.cluster}};
  for (const Calibration::Stage& stage : calibration.stages) {
    json["errors"][stage.name] = {{"before", to_json(stage.before)},
                                  {"fitted", to_json(stage.fitted)},
                                  {"cross_validated", to_json(stage.held_out)}};
  }
  json["parameters"] = Json::object();
  for (const auto& [name, parameter] : calibration.profile.parameters()) {
    json["parameters"][name] = parameter.value;
  }
  json["undetermined"] = calibration.undetermined;
  json["notes"] = calibration.notes;
  return json;
}

}  // namespace ringcast
