#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sim/costs/profile.hpp"
#include "sim/model/training.hpp"
#include "sim/strategy/job.hpp"
#include "sim/support/settings.hpp"
#include "sim/topology/cluster.hpp"

namespace ringcast {

inline constexpr int kScenarioFormat = 1;

// The GPUs of a job and what they cost: all that a transfer or a kernel is priced from.
struct Machine {
  Cluster cluster;
  int gpus = 1;
  int nccl_minor = 0;
  std::shared_ptr<const Profile> profile;
};

// A question with every key settled and checked.
struct Scenario {
  Machine machine;
  Job job;
  std::vector<Pack> packs;  // Never empty.
  // The keys that matter to it, in a form that resolves to the same scenario.
  std::vector<std::pair<std::string_view, std::string>> keys;
  std::vector<std::string> notes;  // Such as a key that has no effect.
  std::optional<Training> training;

  // Of all sequences in the batch.
  [[nodiscard]] double batch_tokens() const {
    return static_cast<double>(job.mask.tokens) * job.shape.batch;
  }
};

// Every key, the cluster's included.
std::span<const KeyHelp> scenario_keys();
// Refuses any other key.
void check_keys(const Settings& settings);

Settings read_scenario(const std::filesystem::path& path);

// Each throws an InputError that names the key, its value, the rule and the nearest legal value.
Machine resolve_machine(const Settings& settings);
Scenario resolve(const Settings& settings);
// All but the job's implementation, split and kernel, and without `keys`: what a planner starts
// from.
Scenario resolve_problem(const Settings& settings);

// Settings that resolve to the same scenario.
Settings settings_of(const Scenario& scenario);

}  // namespace ringcast
