#pragma once

#include <filesystem>

#include "calibration/tool/error_study.hpp"
#include "calibration/validation.hpp"

namespace ringcast {

// Fits the shipped profiles from the priors and the committed measurements alone, so that a second
// run gives the same files. On the way it scores each stage on what its fit left out.
class ShippedFit {
 public:
  using Study = std::pair<std::string, ErrorSummary>;
  struct Coverage {
    std::size_t timings = 0;
    double inside = 0;
  };
  // One GPU's timings under the other GPUs' profiles, with widths that were found without it.
  struct OtherGpu {
    std::string gpu;
    Coverage kernels;
    Coverage collectives;
  };

  // A site's largest job from 1 MiB up, after calibrating on its smaller ones.
  struct LargestJob {
    std::string name;
    ErrorSummary errors;
    double inside = 0;  // The share of its timings that are inside their range.
  };

  explicit ShippedFit(const std::filesystem::path& calibration_folder);

  void write_profiles() const;
  [[nodiscard]] const std::vector<ErrorWidth>& outside_domains() const { return study_.found(); }

  std::vector<Study> kernels;           // By GPU and kind of figure.
  std::vector<LargestJob> collectives;  // By site, and then all together.
  std::vector<OtherGpu> other_gpus;
  Validation runs;          // Left out by source and size.
  Validation library_runs;  // Left out a whole source at a time.

 private:
  // One GPU's. The observations point into the rest.
  struct Timings {
    Measurements measured;
    std::vector<MeasuredRun> runs;
    std::vector<Observation> kernels;
    std::vector<Observation> collectives;
  };

  void fit_gpu(const std::string& gpu, const Gpu& hardware);
  // Returns the errors of the observations when left out.
  std::vector<double> fit_timings(const std::vector<Observation>& observations);
  void adopt(const Profiles& changes);
  void score_kernels(const std::string& gpu, const std::vector<double>& errors);
  void study_largest_logs();
  // Returns the relative errors, and appends the same timings to `misses`.
  std::vector<double> study_largest_log(std::vector<CollectiveMeasurement> rows,
                                        std::vector<Miss>& misses);
  void fit_runs();

  // In shipped_ranges.cpp.
  void study_unseen_kinds();
  void study_other_gpus();
  void study_untimed_libraries(const std::vector<MeasuredRun>& measured,
                               const Profiles& before_runs);
  void fit_ranges(const std::vector<MeasuredRun>& measured, const Profiles& before_runs,
                  const std::map<std::string, Profiles>& by_group);
  [[nodiscard]] Profile widths() const;

  std::filesystem::path folder_;
  Profile priors_;
  Profiles profiles_;
  Profiles changes_;
  std::map<std::string, Timings> timings_;
  ErrorStudy study_;
  std::vector<double> own_kernel_errors_;
};

}  // namespace ringcast
