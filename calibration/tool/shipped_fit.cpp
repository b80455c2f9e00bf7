#include "calibration/tool/shipped_fit.hpp"

#include <cmath>

#include "calibration/fit/domains.hpp"
#include "calibration/fit/observations.hpp"
#include "calibration/probe_fit.hpp"
#include "sim/support/files.hpp"

namespace ringcast {
namespace {

struct ShippedGpu {
  const char* name;
  const char* parent;
  const char* cluster;
};
// Parents first.
constexpr std::array<ShippedGpu, 7> kGpus{{{"h100", "base", "dgx-h100"},
                                           {"h200", "h100", "dgx-h200"},
                                           {"h800", "h100", "hgx-h800"},
                                           {"a100", "h100", "dgx-a100"},
                                           {"l20", "a100", "pcie-l20"},
                                           {"b200", "base", "dgx-b200"},
                                           {"gb200", "b200", "gb200-nvl72"}}};

// Every CSV of a folder, in the order of their names.
Measurements read_folder(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> files;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    if (entry.path().extension() == ".csv") files.insert(entry.path());
  }
  Measurements all;
  for (const std::filesystem::path& file : files) read_measurements(file, std::nullopt, all);
  return all;
}

}  // namespace

ShippedFit::ShippedFit(const std::filesystem::path& calibration_folder)
    : folder_(calibration_folder), priors_(Profile::shipped("priors")), study_(priors_) {
  for (const ShippedGpu& gpu : kGpus) {
    const auto parent = profiles_.find(gpu.parent);
    Profile& profile = profiles_[gpu.name] =
        parent == profiles_.end() ? priors_ : parent->second.inherited();
    profile.extend(gpu.name);
    changes_[gpu.name].extend(gpu.parent);
    fit_gpu(gpu.name, gpu.cluster);
  }
  changes_[""].extend("priors");
  kernels.insert(kernels.begin(), {"All of our own", summarise_errors(own_kernel_errors_)});
  study_largest_log("h100", "xxr01");
  study_largest_log("a100-ndv4", "echo-ndv4");
  study_unseen_kinds();
  study_other_gpus();
  fit_runs();
}

void ShippedFit::fit_gpu(const std::string& gpu, const std::string& cluster) {
  Timings& timed = timings_[gpu];
  timed.measured = read_folder(folder_ / "measurements" / gpu);
  const ProbeFit probed = fit_probes(timed.measured.probes, load_cluster({"cluster", cluster}).gpu);
  invariant(probed.flagged.empty(), "the shipped probes are those of a working GPU");
  adopt({{gpu, probed.changes}});

  timed.runs = resolve_runs(timed.measured.runs);
  timed.kernels = observe_kernels(timed.runs, profiles_);
  score_kernels(gpu, fit_timings(timed.kernels));
  timed.collectives = observe_collectives(timed.measured.collectives);
  fit_timings(timed.collectives);
}

std::vector<double> ShippedFit::fit_timings(const std::vector<Observation>& observations) {
  std::vector<double> errors = held_out_errors(observations, profiles_);
  adopt(fit(observations, profiles_).changes);
  adopt(domains_of(observations, errors));
  return errors;
}

void ShippedFit::adopt(const Profiles& changes) {
  for (const auto& [gpu, changed] : changes) changes_[gpu].overlay(changed);
  apply_changes(changes, profiles_);
}

void ShippedFit::score_kernels(const std::string& gpu, const std::vector<double>& errors) {
  const std::vector<Observation>& observations = timings_.at(gpu).kernels;
  std::map<std::string, std::vector<double>> by_source;
  for (std::size_t i = 0; i < errors.size(); ++i) {
    const bool published = observations[i].published;
    by_source[published ? "published" : observations[i].source].push_back(errors[i]);
    if (!published) own_kernel_errors_.push_back(errors[i]);
  }
  for (const auto& [source, some] : by_source) {
    kernels.emplace_back(fmt::format("{}, {}", gpu, source), summarise_errors(some));
  }
}

void ShippedFit::study_largest_log(const std::string& folder, const std::string& source) {
  std::vector<CollectiveMeasurement> smaller =
      read_folder(folder_ / "measurements" / folder).collectives;
  std::erase_if(smaller, [&](const auto& row) { return row.source != source; });
  const auto gpus_of = [](const CollectiveMeasurement& row) {
    return resolve_machine(row.keys).gpus;
  };
  int most = 0;
  for (const CollectiveMeasurement& row : smaller) most = std::max(most, gpus_of(row));
  std::vector<CollectiveMeasurement> largest = smaller;
  std::erase_if(smaller, [&](const auto& row) { return gpus_of(row) == most; });
  std::erase_if(largest,
                [&](const auto& row) { return gpus_of(row) < most || row.size < mebibytes(1); });

  const std::vector<Observation> seen = observe_collectives(smaller);
  const Profile fitted = fit(seen, {{seen.front().gpu, priors_}}).profiles.begin()->second;
  std::vector<double> errors;
  for (const Observation& row : observe_collectives(largest)) {
    errors.push_back(std::expm1(row.log_error(fitted)));
  }
  collectives.emplace_back(fmt::format("{}, {} GPUs", source, most), summarise_errors(errors));
}

void ShippedFit::fit_runs() {
  const std::vector<MeasuredRun> measured =
      resolve_runs(read_folder(folder_ / "measurements" / "published").runs);
  for (const MeasuredRun& run : measured) {
    const Profile& own = changes_[run.gpu()];
    const double gpus = run.scenario.machine.gpus;
    if (own.parameters().contains("error.largest_job") &&
        own.at("error.largest_job").value >= gpus) {
      continue;
    }
    Profile largest;
    largest.set("error.largest_job", {gpus, Basis::published, "the largest run fitted"});
    adopt({{run.gpu(), largest}});
  }
  const Profiles before = profiles_;
  // Published kernel figures come from short benchmarks of other builds, so published runs may
  // refine them. What we timed ourselves stays.
  const std::vector<Observation> observations = observe_runs(measured, before, Basis::published);
  adopt(fit(observations, before).changes);
  std::map<std::string, Profiles> by_group = fit_leaving_out_folds(observations, before, profiles_);
  // The widths come from these very runs, so their domains need no error of their own.
  adopt(domains_of(observations, {}));
  for (auto& [group, profiles] : by_group) {
    std::vector<Observation> others = observations;
    std::erase_if(others,
                  [&, &group = group](const Observation& row) { return row.fold == group; });
    apply_changes(domains_of(others, {}), profiles);
  }
  fit_ranges(measured, before, by_group);
}

void ShippedFit::write_profiles() const {
  for (const auto& [gpu, changed] : changes_) {
    write_whole(folder_ / "profiles" / ((gpu.empty() ? "base" : gpu) + ".json"), changed.to_text());
  }
}

}  // namespace ringcast
