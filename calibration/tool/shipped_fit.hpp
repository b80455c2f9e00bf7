#pragma once

#include <filesystem>

#include "calibration/fit/fit.hpp"
#include "calibration/validation.hpp"

namespace ringcast {

// Every CSV of a folder, in the order of their names.
Measurements read_folder(const std::filesystem::path& folder);

// Fits the shipped profiles from the priors and the committed measurements alone, so that a second
// run gives the same files. On the way it scores each stage on what its fit left out.
class ShippedFit {
 public:
  using Study = std::pair<std::string, ErrorSummary>;

  ShippedFit(const std::filesystem::path& calibration_folder, bool cross_validates);

  void write_profiles() const;

  std::vector<Study> kernels;      // By GPU and kind of figure.
  std::vector<Study> collectives;  // Each cluster's largest log, from a fit to its smaller ones.
  Validation runs;

 private:
  void fit_gpu(const std::string& gpu);
  void fit_stage(const std::vector<Observation>& observations);
  void study_kernels(const std::string& gpu, const std::vector<Observation>& observations);
  void study_largest_log(const std::string& folder, const std::string& source);
  void fit_runs();
  void fit_ranges(const std::vector<MeasuredRun>& measured, std::vector<PassPrediction>& held_out);

  std::filesystem::path folder_;
  bool cross_validates_;
  Profile priors_;
  Profiles profiles_;
  Profiles changes_;
  std::vector<double> own_kernel_errors_;
};

}  // namespace ringcast
