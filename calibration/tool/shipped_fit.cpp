#include "calibration/tool/shipped_fit.hpp"

#include <cmath>

#include "calibration/fit/observations.hpp"
#include "calibration/probe_fit.hpp"
#include "sim/support/files.hpp"
#include "sim/support/statistics.hpp"

namespace ringcast {
namespace {

constexpr double kCoverage = 0.9;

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

struct Residual {
  double size;  // Of the logarithmic error.
  double attention_share;
};

struct Widths {
  double attention;
  double overhead;
  [[nodiscard]] double at(double attention_share) const {
    return attention * attention_share + overhead * (1 - attention_share);
  }
};

// Of the pairs that cover nine residuals in ten, the one whose ranges are narrowest in proportion.
Widths fit_widths(const std::vector<Residual>& residuals) {
  Widths best{};
  double narrowest = std::numeric_limits<double>::max();
  for (int ratio = 1; ratio <= 12; ++ratio) {
    const Widths shape{1, 1.0 * ratio};
    std::vector<double> scaled;
    double log_width = 0;
    for (const Residual& residual : residuals) {
      scaled.push_back(residual.size / shape.at(residual.attention_share));
      log_width +=
          std::log(shape.at(residual.attention_share)) / static_cast<double>(residuals.size());
    }
    const double scale = quantile(scaled, kCoverage);
    if (log_width + std::log(scale) >= narrowest) continue;
    narrowest = log_width + std::log(scale);
    best = {scale, scale * ratio};
  }
  return best;
}

}  // namespace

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

ShippedFit::ShippedFit(const std::filesystem::path& calibration_folder, bool cross_validates)
    : folder_(calibration_folder),
      cross_validates_(cross_validates),
      priors_(Profile::shipped("priors")) {
  for (const ShippedGpu& gpu : kGpus) {
    const auto parent = profiles_.find(gpu.parent);
    Profile& profile = profiles_[gpu.name] =
        parent == profiles_.end() ? priors_ : parent->second.inherited();
    profile.extend(gpu.name);
    changes_[gpu.name].extend(gpu.parent);
    fit_gpu(gpu.name);
  }
  changes_[""].extend("priors");
  if (cross_validates) {
    kernels.insert(kernels.begin(), {"All of our own", summarise_errors(own_kernel_errors_)});
    study_largest_log("h100", "xxr01");
    study_largest_log("a100-ndv4", "echo-ndv4");
  }
  fit_runs();
}

void ShippedFit::fit_gpu(const std::string& gpu) {
  const Measurements measured = read_folder(folder_ / "measurements" / gpu);
  const auto* entry = std::find_if(kGpus.begin(), kGpus.end(),
                                   [&](const ShippedGpu& known) { return known.name == gpu; });
  fit_probes(measured.probes, load_cluster({"cluster", entry->cluster}).gpu, changes_[gpu]);
  profiles_[gpu].overlay(changes_[gpu]);

  const std::vector<MeasuredRun> timings = resolve_runs(measured.runs);
  const std::vector<Observation> observations = observe_kernels(timings, profiles_);
  if (cross_validates_) study_kernels(gpu, observations);
  fit_stage(observations);
  fit_stage(observe_collectives(measured.collectives));
}

void ShippedFit::fit_stage(const std::vector<Observation>& observations) {
  Fit fitted = fit(observations, profiles_);
  for (const auto& [gpu, changed] : fitted.changes) changes_[gpu].overlay(changed);
  profiles_ = std::move(fitted.profiles);
}

void ShippedFit::study_kernels(const std::string& gpu,
                               const std::vector<Observation>& observations) {
  const std::vector<double> errors = held_out_errors(observations, profiles_);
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
  const std::vector<Observation> observations = observe_runs(measured, profiles_);
  const Profiles before = profiles_;
  fit_stage(observations);
  std::map<std::string, Profiles> by_group;
  if (cross_validates_) by_group = fit_leaving_out_folds(observations, before, profiles_);

  std::vector<PassPrediction> predictions;
  for (const MeasuredRun& run : measured) {
    predictions.push_back(
        run.predict_with((cross_validates_ ? by_group.at(run.group) : profiles_).at(run.gpu())));
  }
  fit_ranges(measured, predictions);
  std::vector<ScoredRow> rows;
  for (std::size_t i = 0; i < measured.size(); ++i)
    rows.push_back(score(measured[i], predictions[i]));
  runs = summarise_rows(std::move(rows));
}

// Each group's ranges are scored with widths from the other groups' residuals.
void ShippedFit::fit_ranges(const std::vector<MeasuredRun>& measured,
                            std::vector<PassPrediction>& held_out) {
  std::vector<Residual> residuals;
  for (std::size_t i = 0; i < measured.size(); ++i) {
    const PassPrediction& pass = held_out[i];
    residuals.push_back(
        {std::abs(std::log(measured[i].time_ratio(pass.time, pass.rate_per_gpu))),
         pass.breakdown[static_cast<std::size_t>(Activity::attention)] / pass.time});
  }
  std::map<std::string, Widths> by_group;
  std::map<std::string, int> largest;
  for (std::size_t i = 0; i < measured.size(); ++i) {
    const auto [widths, is_new] = by_group.try_emplace(measured[i].group);
    if (is_new) {
      std::vector<Residual> others;
      for (std::size_t j = 0; j < measured.size(); ++j) {
        if (measured[j].group != measured[i].group) others.push_back(residuals[j]);
      }
      widths->second = fit_widths(others);
    }
    const double factor = std::exp(widths->second.at(residuals[i].attention_share));
    held_out[i].low_time = held_out[i].time / factor;
    held_out[i].high_time = held_out[i].time * factor;
    int& most = largest[measured[i].gpu()];
    most = std::max(most, measured[i].scenario.machine.gpus);
  }

  const Widths widths = fit_widths(residuals);
  const std::string source =
      fmt::format("residuals of {} runs that the fit left out", measured.size());
  changes_[""].set("error.attention", {widths.attention, Basis::published, source});
  changes_[""].set("error.overhead", {widths.overhead, Basis::published, source});
  for (const auto& [gpu, gpus] : largest) {
    changes_[gpu].set("error.largest_job",
                      {1.0 * gpus, Basis::published, "the largest run fitted"});
  }
}

void ShippedFit::write_profiles() const {
  for (const auto& [gpu, changed] : changes_) {
    write_whole(folder_ / "profiles" / ((gpu.empty() ? "base" : gpu) + ".json"), changed.to_text());
  }
}

}  // namespace ringcast
