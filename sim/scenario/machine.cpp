#include "sim/scenario/scenario.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/text.hpp"

namespace ringcast {
namespace {

int parse_nccl_minor(std::string_view text) {
  const auto parts = split(text, ".");
  const Index minor = parts.size() >= 2 && parts[0] == "2" ? parse_count(parts[1]) : 0;
  if (minor < 12 || minor > 99) throw InputError("must be 2.12 or later, such as 2.29");
  return static_cast<int>(minor);
}

std::shared_ptr<const Profile> resolve_profile(const Settings& settings, const Cluster& cluster) {
  const Profile& shipped = Profile::shipped(cluster.profile);
  const Setting* file = settings.find("profile");
  if (file == nullptr) return {std::shared_ptr<void>(), &shipped};
  const Profile own = Profile::read(file->path());
  if (!own.extends().empty() && own.extends() != cluster.profile) {
    throw file->error(fmt::format("was fitted for {} GPUs, but cluster {} has {}; give its cluster",
                                  excerpt(own.extends()), cluster.name, cluster.profile));
  }
  auto profile = std::make_shared<Profile>(shipped);
  profile->overlay(own);
  return profile;
}

}  // namespace

Machine resolve_machine(const Settings& settings) {
  check_keys(settings);
  const Setting* named = settings.find("cluster");
  Machine machine;
  machine.cluster =
      load_cluster(named != nullptr ? *named : Setting{"cluster", "dgx-h100"}, settings);
  machine.gpus = static_cast<int>(
      settings.count("gpus", 1, limits::kGpus).value_or(machine.cluster.gpus_per_node));
  const auto implementation = settings.choice<Implementation>("implementation");
  machine.nccl_minor =
      settings.get("nccl_version", parse_nccl_minor)
          .value_or(library_of(implementation.value_or(Implementation::ringcast)).nccl_minor);
  machine.profile = resolve_profile(settings, machine.cluster);
  return machine;
}

}  // namespace ringcast
