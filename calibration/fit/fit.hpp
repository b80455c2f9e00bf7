#pragma once

#include <functional>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "sim/costs/profile.hpp"

// Fits named profile parameters to observations of any kind.
namespace ringcast {

// Whole profiles, by the name of the GPU's shipped one.
using Profiles = std::map<std::string, Profile>;

struct Freedom {
  std::string parameter;
  double spread;  // How far its logarithm may be expected to lie from the prior.
  double most = std::numeric_limits<double>::max();
  bool shared = false;  // One number for all GPUs, as a library's are.
};

struct Observation {
  std::string gpu;
  std::string source;
  bool published = false;
  std::string fold;  // Observations that cross-validation leaves out together.
  double noise = 0.02;
  std::vector<Freedom> freedoms;
  std::function<double(const Profile&)> log_error;    // log(predicted / measured time).
  std::function<double(const Profile&)> rough_error;  // If set, a cheaper one with the same slopes.
};

struct Fit {
  Profiles profiles;
  // The parameters that were set, by GPU; the shared ones are under "".
  Profiles changes;
  std::set<std::string> undetermined;  // Left at their priors.
};

Fit fit(const std::vector<Observation>& observations, const Profiles& priors);

// For each fold, the profiles that a fit without it gives; they hold only for that fold's rows.
std::map<std::string, Profiles> fit_leaving_out_folds(const std::vector<Observation>& observations,
                                                      const Profiles& priors,
                                                      const Profiles& start);

// Relative errors, each from a fit that left its fold out.
std::vector<double> held_out_errors(const std::vector<Observation>& observations,
                                    const Profiles& priors);

}  // namespace ringcast
