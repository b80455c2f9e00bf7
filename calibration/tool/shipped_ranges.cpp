// The widths of the shipped ranges, from timings that the profile predicting them did not see.
#include <cmath>

#include "calibration/fit/domains.hpp"
#include "calibration/fit/observations.hpp"
#include "calibration/tool/shipped_fit.hpp"
#include "sim/result/error_range.hpp"
#include "sim/support/statistics.hpp"

namespace ringcast {
namespace {

// Of two plans, only the chance that the slower is really the faster matters. That is one tail, so
// one time in ten there is one in five on both sides.
constexpr double kDifferenceCoverage = 0.8;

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

// Of the pairs that cover this share of the residuals, the one whose ranges are narrowest in
// proportion.
Widths fit_widths(const std::vector<Residual>& residuals, double coverage) {
  Widths best{};
  double narrowest = std::numeric_limits<double>::max();
  for (int ratio = 1; ratio <= 30; ++ratio) {
    const Widths shape{1, 1.0 * ratio};
    std::vector<double> scaled;
    double log_width = 0;
    for (const Residual& residual : residuals) {
      scaled.push_back(residual.size / shape.at(residual.attention_share));
      log_width +=
          std::log(shape.at(residual.attention_share)) / static_cast<double>(residuals.size());
    }
    const double scale = quantile(scaled, coverage);
    if (log_width + std::log(scale) >= narrowest) continue;
    narrowest = log_width + std::log(scale);
    best = {scale, scale * ratio};
  }
  return best;
}

double log_error(const MeasuredRun& run, const Prediction& prediction) {
  const PassPrediction& pass = prediction.pass(run.row.pass);
  return std::log(run.time_ratio(pass.time, pass.rate_per_gpu));
}

double attention_share(const MeasuredRun& run, const Prediction& prediction) {
  const PassPrediction& pass = prediction.pass(run.row.pass);
  return pass.breakdown[static_cast<std::size_t>(Activity::attention)] / pass.time;
}

// A profile fitted from the priors to some of the rows, and its misses on the others.
void predict_the_rest(std::vector<Observation> rows, const Profile& priors,
                      const std::function<bool(const Conditions&)>& is_seen,
                      std::vector<Miss>& misses) {
  const auto rest = std::stable_partition(rows.begin(), rows.end(), [&](const Observation& row) {
    return is_seen(row.covers.front().conditions);
  });
  const std::vector<Observation> seen(rows.begin(), rest);
  const Profiles start{{seen.front().gpu, priors}};
  Profiles profiles = fit(seen, start).profiles;
  apply_changes(domains_of(seen, held_out_errors(seen, start)), profiles);
  ErrorStudy::predict({rest, rows.end()}, profiles.begin()->second, misses);
}

// Each row's miss under a fit that left its fold out, judged by the domains of `shipped`.
void cross_validate(const std::vector<Observation>& rows, const Profile& priors,
                    const Profile& shipped, std::vector<Miss>& misses) {
  const std::vector<double> errors = held_out_errors(rows, {{rows.front().gpu, priors}});
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i].covers.size() != 1) continue;
    ErrorStudy::predict({&rows[i], 1}, shipped, misses);
    Miss& miss = misses.back();
    miss.error = std::abs(std::log1p(errors[i]));
    miss.inside = std::max(miss.inside, miss.floor);
  }
}

std::vector<Observation> rows_where(std::vector<Observation> rows,
                                    bool (*holds)(const Conditions&)) {
  std::erase_if(rows,
                [&](const Observation& row) { return !holds(row.covers.front().conditions); });
  return rows;
}

// Our own timings of the kernels that have enough to split. Every kernel counts equally in a width,
// so one with a handful of timings would set it by chance.
std::vector<Observation> of_well_timed_kernels(std::vector<Observation> rows) {
  constexpr int kFewestTimings = 50;
  std::erase_if(rows, [](const Observation& row) { return row.published; });
  std::map<std::string, int> timings;
  for (const Observation& row : rows) ++timings[row.covers.front().subject];
  std::erase_if(rows, [&](const Observation& row) {
    return timings[row.covers.front().subject] < kFewestTimings;
  });
  return rows;
}

// cuDNN's timings as if they were FA2's, and the reverse. With few queries, the time depends most
// on whether keys are split. For a kernel that was not timed there, our rule may be the wrong one.
std::vector<MeasuredRun> with_kernels_swapped(std::vector<MeasuredRun> runs) {
  std::erase_if(runs, [](const MeasuredRun& run) {
    const Job& job = run.scenario.job;
    return job.mask.kind != MaskKind::full ||
           (job.kernel != Kernel::cudnn && job.kernel != Kernel::fa2);
  });
  for (MeasuredRun& run : runs) {
    Kernel& kernel = run.scenario.job.kernel;
    kernel = kernel == Kernel::cudnn ? Kernel::fa2 : Kernel::cudnn;
  }
  return runs;
}

// Every kernel that runs heads of 512 was timed there, so they say nothing of an untimed size.
bool has_flash_head(const Conditions& row) { return row.kinds.at("head size") != "512"; }

bool has_usual_head(const Conditions& row) {
  return row.kinds.at("head size") == "64" || row.kinds.at("head size") == "128";
}

bool has_whole_tiles(const Conditions& row) { return row.kinds.at("queries") != "under a tile"; }

}  // namespace

void ShippedFit::study_unseen_kinds() {
  const std::vector<Observation>& h100 = timings_.at("h100").kernels;
  const std::vector<Observation> own = of_well_timed_kernels(h100);
  // A study holds out one thing at a time.
  const std::vector<Observation> in_whole_tiles = rows_where(own, has_whole_tiles);
  const std::vector<Observation> usual = rows_where(in_whole_tiles, has_usual_head);
  std::vector<Miss> misses;
  const auto is_middling = [](const Conditions& row) {
    return row.sizes.at("queries") >= 8192 && row.sizes.at("queries") <= 32768;
  };
  predict_the_rest(usual, priors_, is_middling, misses);
  study_.settle("error.kernel_doubling", "Fitted on 8K to 32K queries, and tried on the rest",
                misses);

  misses.clear();
  predict_the_rest(
      usual, priors_,
      [](const Conditions& row) { return row.kinds.at("mask") == "full or causal"; }, misses);
  study_.settle("error.unseen_mask", "Fitted on full and causal masks, and tried on the rest",
                misses);

  misses.clear();
  predict_the_rest(rows_where(in_whole_tiles, has_flash_head), priors_, has_usual_head, misses);
  study_.settle("error.unseen_head_size", "Fitted on heads of 64 and 128, and tried on the rest",
                misses);

  misses.clear();
  const std::vector<MeasuredRun> swapped = with_kernels_swapped(timings_.at("h100").runs);
  std::vector<Observation> rows = in_whole_tiles;
  for (Observation& row : observe_kernels(swapped, profiles_)) {
    if (!has_whole_tiles(row.covers.front().conditions)) rows.push_back(std::move(row));
  }
  predict_the_rest(std::move(rows), priors_, has_whole_tiles, misses);
  study_.settle("error.few_queries", "Under 128 queries, cuDNN and FA2 each predicted as the other",
                misses);

  misses.clear();
  cross_validate(own, priors_, profiles_.at("h100"), misses);
  study_.settle("error.timed_few_queries", "Under 128 queries, each from a fit that left it out",
                misses);

  misses.clear();
  for (const auto& [gpu, timed] : timings_) ErrorStudy::predict(timed.kernels, priors_, misses);
  study_.settle("error.untimed_kernel", "Every kernel timing, from the priors alone", misses);

  misses.clear();
  predict_the_rest(
      timings_.at("h100").collectives, priors_,
      [](const Conditions& row) {
        const double size = row.sizes.at("message size");
        return row.sizes.at("GPUs") <= 10 && size >= 0x1p23 && size <= 0x1p28;
      },
      misses);
  study_.settle("error.transfer_doubling",
                "Fitted on 8 to 256 MiB and up to 10 GPUs, and tried on the rest", misses);
}

void ShippedFit::study_other_gpus() {
  // By the GPU predicted: its timings, under each other profile that has timings of the same kind.
  std::map<std::string, std::vector<Miss>> kernel_misses;
  std::map<std::string, std::vector<Miss>> link_misses;
  for (const auto& [target, timed] : timings_) {
    for (const auto& [donor, own] : changes_) {
      if (donor == target || donor.empty()) continue;
      const auto predict_shared = [&, &donor = donor, &own = own](const auto& rows, auto& misses) {
        for (const Observation& row : rows) {
          if (own.domain(row.covers.front().subject) == nullptr) continue;
          ErrorStudy::predict({&row, 1}, profiles_.at(donor), misses);
        }
      };
      predict_shared(timed.kernels, kernel_misses[target]);
      predict_shared(timed.collectives, link_misses[target]);
    }
  }
  const auto all_but = [](const auto& by_gpu, const std::string& left_out) {
    std::vector<Miss> misses;
    for (const auto& [gpu, some] : by_gpu) {
      if (gpu != left_out) misses.insert(misses.end(), some.begin(), some.end());
    }
    return misses;
  };
  const auto settle_without = [&](ErrorStudy& study, const std::string& gpu) {
    const char* method = "Each GPU's timings, from each other GPU's profile";
    for (const char* name :
         {"error.same_chip", "error.other_gpu_cudnn", "error.other_gpu_flex", "error.other_gpu"}) {
      study.settle(name, method, all_but(kernel_misses, gpu));
    }
    study.settle("error.other_links", method, all_but(link_misses, gpu));
  };
  for (const auto& entry : timings_) {
    const std::string& gpu = entry.first;
    ErrorStudy without = study_;
    settle_without(without, gpu);
    const auto score = [&](const std::vector<Miss>& own) {
      return Coverage{own.size(), own.empty() ? 0 : without.coverage(own)};
    };
    other_gpus.push_back({gpu, score(kernel_misses[gpu]), score(link_misses[gpu])});
  }
  settle_without(study_, "");
}

void ShippedFit::study_untimed_libraries(const std::vector<MeasuredRun>& measured,
                                         const Profiles& before_runs) {
  const Profile& base = changes_.at("");
  const Widths inside{base.at("error.attention").value, base.at("error.overhead").value};
  std::vector<Miss> misses;
  for (const MeasuredRun& run : measured) {
    const Profile& profile = before_runs.at(run.gpu());
    const Prediction prediction = run.predict_with(profile, false);
    const Use use = library_use(run.scenario);
    misses.push_back({std::abs(log_error(run, prediction)),
                      inside.at(attention_share(run, prediction)), 0, use.subject,
                      judge(use, profile, run.scenario.machine.cluster.gpu)});
  }
  study_.settle("error.untimed_library", "Every run, from a profile that saw no run", misses);
}

Profile ShippedFit::widths() const {
  Profile found;
  for (const auto& [name, parameter] : changes_.at("").parameters()) {
    if (name.starts_with("error.")) found.set(name, parameter);
  }
  for (const ErrorWidth& width : study_.found()) {
    // The error was too small to show in these timings, which does not make it zero further out.
    // So the assumed width stays.
    if (width.value == 0) continue;
    found.set(width.parameter,
              {width.value, Basis::published,
               fmt::format("residuals of {} timings outside their domain", width.timings)});
  }
  return found;
}

void ShippedFit::fit_ranges(const std::vector<MeasuredRun>& measured, const Profiles& before_runs,
                            const std::map<std::string, Profiles>& by_group) {
  std::vector<Prediction> held_out;
  std::vector<Residual> residuals;
  for (const MeasuredRun& run : measured) {
    held_out.push_back(run.predict_with(by_group.at(run.group).at(run.gpu())));
    residuals.push_back(
        {std::abs(log_error(run, held_out.back())), attention_share(run, held_out.back())});
  }
  const auto set_widths = [](Profile& profile, const std::vector<Residual>& from,
                             std::string_view suffix, std::string_view what) {
    const Widths fitted = fit_widths(from, suffix.empty() ? kCoverage : kDifferenceCoverage);
    const std::string source =
        fmt::format("residuals of {} {} that the fit left out", from.size(), what);
    profile.set(fmt::format("error.attention{}", suffix),
                {fitted.attention, Basis::published, source});
    profile.set(fmt::format("error.overhead{}", suffix),
                {fitted.overhead, Basis::published, source});
  };
  set_widths(changes_[""], residuals, "", "runs");
  study_untimed_libraries(measured, before_runs);

  // Each group's ranges are scored with widths from the other groups' residuals.
  std::map<std::string, Profile> widths_without;
  std::vector<ScoredRow> rows;
  for (std::size_t i = 0; i < measured.size(); ++i) {
    const auto [without, is_new] = widths_without.try_emplace(measured[i].group, widths());
    if (is_new) {
      std::vector<Residual> others;
      for (std::size_t j = 0; j < measured.size(); ++j) {
        if (measured[j].group != measured[i].group) others.push_back(residuals[j]);
      }
      set_widths(without->second, others, "", "runs");
    }
    Profile profile = *held_out[i].scenario.machine.profile;
    profile.overlay(without->second);
    add_error_ranges(held_out[i], profile);
    rows.push_back(score(measured[i], held_out[i].pass(measured[i].row.pass)));
  }

  std::vector<Residual> differences;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      const Job& a = measured[i].scenario.job;
      const Job& b = measured[j].scenario.job;
      if (rows[i].problem != rows[j].problem || a.library->name != b.library->name ||
          a.kernel != b.kernel)
        continue;
      differences.push_back(
          {std::abs(log_error(measured[i], held_out[i]) - log_error(measured[j], held_out[j])),
           (residuals[i].attention_share + residuals[j].attention_share) / 2});
    }
  }
  set_widths(changes_[""], differences, "_difference", "pairs of plans");
  changes_[""].overlay(widths());
  const auto of_whole_sources =
      std::ranges::find_if(rows, [](const ScoredRow& row) { return row.group == row.source; });
  runs = summarise_rows({rows.begin(), of_whole_sources});
  library_runs = summarise_rows({of_whole_sources, rows.end()});
}

}  // namespace ringcast
