#include "sim/result/error_range.hpp"

#include <cmath>

namespace ringcast {
namespace {

// The running totals of a pass's errors. Each is a logarithmic error times the time that it
// affects.
struct Errors {
  double base = 0;
  std::map<std::string, double> added;  // By topic.

  Errors& operator+=(const Errors& other) {
    base += other.base;
    for (const auto& [topic, error] : other.added) added[topic] += error;
    return *this;
  }
};

double seconds_of(const PassPrediction& pass, Activity activity) {
  return pass.breakdown.at(static_cast<std::size_t>(activity)).count();
}

double seconds_in_scope(const PassPrediction& pass, Pass which, Scope scope) {
  switch (scope) {
    case Scope::forward_kernels:
    case Scope::backward_kernels:
      if ((scope == Scope::forward_kernels) != (which == Pass::forward)) return 0;
      // A waiting rank is waiting for another rank's kernels, so that time depends on them too.
      return seconds_of(pass, Activity::attention) + seconds_of(pass, Activity::waiting);
    case Scope::copies:
      return seconds_of(pass, Activity::auxiliary);
    case Scope::transfers:
      return seconds_of(pass, Activity::transfer);
    case Scope::whole:
      break;
  }
  return pass.time.count();
}

Errors errors_of(const Prediction& prediction, Pass which, const Profile& profile) {
  const PassPrediction& pass = prediction.pass(which);
  const int gpus = prediction.scenario.machine.gpus;
  double of_kernels = profile.at(gpus == 1 ? "error.kernel" : "error.attention").value;
  double of_rest = profile.at("error.overhead").value;
  double of_whole = 0;
  Errors errors;
  for (const Evidence& item : prediction.evidence) {
    const double seconds = seconds_in_scope(pass, which, item.scope);
    if (seconds == 0) continue;
    const bool is_kernel = item.scope <= Scope::backward_kernels;
    double& base = is_kernel ? of_kernels : item.scope == Scope::whole ? of_whole : of_rest;
    base = std::max(base, item.own_error);
    // A kernel's error is taken to be the same in both passes, so both go under one name.
    const std::string_view kernel = name_of(prediction.scenario.job.kernel);
    errors.added[is_kernel ? std::string(kernel) : item.topic] +=
        seconds * item.added_error(profile);
  }
  const double attention = seconds_of(pass, Activity::attention);
  const double rest = pass.time.count() - attention;
  const double doublings =
      std::log2(std::max(1.0, gpus / std::max(1.0, profile.at("error.largest_job").value)));
  errors.base = std::max(attention * of_kernels + rest * of_rest, pass.time.count() * of_whole) *
                (1 + profile.at("error.per_doubling").value * doublings);
  return errors;
}

Errors total_errors(const Prediction& prediction, Pass which, const Profile& profile) {
  if (which != Pass::total) return errors_of(prediction, which, profile);
  Errors errors = errors_of(prediction, Pass::forward, profile);
  if (prediction.backward) errors += errors_of(prediction, Pass::backward, profile);
  return errors;
}

const PassPrediction& pass_or_total(const Prediction& prediction, Pass which) {
  return which == Pass::total ? prediction.total : prediction.pass(which);
}

// Transfers that are hidden behind attention have no share of the time, but could be exposed if
// they were slower than assumed. Returns their time in that case, which the pass cannot beat.
Seconds with_slow_transfers(const Prediction& prediction, const PassPrediction& pass,
                            const Profile& profile) {
  double error = 0;
  for (const Evidence& item : prediction.evidence) {
    if (item.scope == Scope::transfers) error = std::max(error, item.added_error(profile));
  }
  return pass.transferring * std::exp(error);
}

}  // namespace

void add_error_ranges(Prediction& prediction, const Profile& profile) {
  const auto add_range = [&](PassPrediction& pass, Pass which) {
    const Errors errors = total_errors(prediction, which, profile);
    pass.sampling_error = prediction.scenario.pack_origin.sampling.error_of_mean(pass.pack_seconds);
    double error = std::hypot(errors.base, pass.sampling_error);
    for (const auto& [topic, added] : errors.added) error = std::hypot(error, added);
    const double factor = std::exp(error / pass.time.count());
    pass.low_time = pass.time / factor;
    pass.high_time = std::max(pass.time * factor, with_slow_transfers(prediction, pass, profile));
  };
  add_range(prediction.forward, Pass::forward);
  if (prediction.backward) add_range(*prediction.backward, Pass::backward);
  add_range(prediction.total, Pass::total);
}

double transfer_error(const Evidence& evidence, const Profile& profile) {
  return std::hypot(std::max(profile.at("error.collective").value, evidence.own_error),
                    evidence.added_error(profile));
}

double difference_error(const Prediction& a, const Prediction& b, Pass pass) {
  const Profile& profile = *a.scenario.machine.profile;
  const PassPrediction& first = pass_or_total(a, pass);
  const PassPrediction& second = pass_or_total(b, pass);
  const double attention = (seconds_of(first, Activity::attention) / first.time.count() +
                            seconds_of(second, Activity::attention) / second.time.count()) /
                           2;
  double error = attention * profile.at("error.attention_difference").value +
                 (1 - attention) * profile.at("error.overhead_difference").value;

  const Errors of_a = total_errors(a, pass, profile);
  const Errors of_b = total_errors(b, pass, profile);
  if (a.scenario.job.kernel != b.scenario.job.kernel) {
    error = std::hypot(error, of_a.base / first.time.count(), of_b.base / second.time.count());
  }
  std::map<std::string, double> unshared;
  for (const auto& [topic, added] : of_a.added) unshared[topic] += added / first.time.count();
  for (const auto& [topic, added] : of_b.added) unshared[topic] -= added / second.time.count();
  for (const auto& [topic, added] : unshared) error = std::hypot(error, added);

  std::vector<double> differences;
  for (std::size_t i = 0; i < first.pack_seconds.size(); ++i) {
    differences.push_back(first.pack_seconds[i] / first.time.count() -
                          second.pack_seconds.at(i) / second.time.count());
  }
  return std::hypot(error, a.scenario.pack_origin.sampling.error_of_mean(differences));
}

}  // namespace ringcast
