#include "calibration/import/topology_import.hpp"

#include <nlohmann/json.hpp>

#include "calibration/import/cluster_draft.hpp"
#include "calibration/import/scan.hpp"
#include "sim/support/shipped.hpp"
#include "sim/support/text.hpp"
#include "sim/topology/cluster.hpp"

namespace ringcast {
namespace {

using topology_import::ClusterDraft;
using topology_import::Finding;

constexpr std::string_view kGiven = "given on the command line";

// Most of these files never say which GPU it is, but people often name them after it.
void suggest_base_by_name(ClusterDraft& draft) {
  const std::string file = lower_case(std::filesystem::path(draft.file).filename().string());
  const std::vector<std::string_view> words = split(file, "_-. ");
  for (const std::string_view name : shipped_names("topologies")) {
    const std::string gpu = lower_case(load_cluster({"cluster", std::string(name)}).gpu.name);
    if (has_word(words, gpu))
      draft.suggest_base(topology_import::Hint::file_name, name, "the GPU in the file's name");
  }
}

void read_source(const TopologySource& source, ClusterDraft& draft) {
  draft.file = source.name;
  suggest_base_by_name(draft);
  const std::string lower = lower_case(source.text);
  if (trim(lower).starts_with('<')) return read_nccl_xml(source.text, draft);
  if (contains(lower, "switchname=") || contains(lower, "blockname=")) {
    return read_slurm_topology(source.text, draft);
  }
  if (contains(lower, "npus_count")) return read_astra_network(source.text, draft);
  if (contains(source.text, "GPU0")) return read_nvidia_smi(source.text, draft);
  throw InputError(
      "{}: is not the output of `nvidia-smi topo -m`, NCCL's topology XML, Slurm's "
      "topology.conf or an ASTRA-sim network file",
      source.name);
}

// One value for each key, laid over a base cluster.
class Choices {
 public:
  explicit Choices(const Setting& base) : base_(base) {}

  // What the user gives beats what a file says, which beats an assumption.
  void offer(const Finding& finding) {
    const auto [held, is_new] = chosen_.try_emplace(finding.key, finding);
    if (is_new || finding.assumed || held->second.why == kGiven) return;
    if (!held->second.assumed && held->second.value != finding.value) {
      throw InputError("{} is {} ({}) but also {} ({}); give the key to settle it", finding.key,
                       held->second.value, held->second.why, finding.value, finding.why);
    }
    held->second = finding;
  }

  [[nodiscard]] bool has(std::string_view key) const { return chosen_.contains(key); }
  [[nodiscard]] const Finding& at(std::string_view key) const { return chosen_.find(key)->second; }

  [[nodiscard]] Cluster cluster() const {
    Settings settings;
    for (const auto& [key, finding] : chosen_) {
      settings.set(key, finding.value, finding.why == kGiven ? "" : finding.why);
    }
    return load_cluster(base_, settings);
  }

 private:
  Setting base_;
  std::map<std::string, Finding, std::less<>> chosen_;
};

// The values that could not be worked out until the GPU and the node's size were known.
void offer_derived(const ClusterDraft& draft, const Cluster& base, bool is_guess,
                   Choices& choices) {
  const Cluster cluster = choices.cluster();
  if (draft.nvlinks) {
    const int each = cluster.gpu.architecture == Architecture::blackwell ? 50 : 25;
    choices.offer({"nvlink_bandwidth", fmt::format("{}GB/s", draft.nvlinks->links * each),
                   fmt::format("{} of {} GB/s", draft.nvlinks->why, each),
                   draft.nvlinks->assumed || is_guess});
  }
  if (draft.nodes_per_block && base.nvlink_domain > base.gpus_per_node) {
    choices.offer({"nvlink_domain", std::to_string(*draft.nodes_per_block * cluster.gpus_per_node),
                   "a Slurm block is one NVLink domain", true});
  }
  if (cluster.nics_per_node > cluster.gpus_per_node) {
    const double share = 1.0 * cluster.gpus_per_node / cluster.nics_per_node;
    choices.offer({"nic_bandwidth",
                   fmt::format("{:.4g}Gb/s", base.nic_bandwidth.value * share * 8e-9),
                   fmt::format("each GPU's NICs add up to one of {}", base.name), true});
  }
}

// Inherited keys are written out for the user to correct, unless they can have no effect.
bool matters(std::string_view key, const Cluster& cluster) {
  if (key.starts_with("gpu_") || key.starts_with("slow_")) return false;
  if (cluster.fabric == Fabric::graph) return false;
  const bool has_nvlink = cluster.nvlink_bandwidth.value > 0;
  if (key == "nvlink_domain") return has_nvlink && cluster.nvlink_domain != cluster.gpus_per_node;
  if (key == "nvlink_latency") return has_nvlink;
  const bool peers_use_pcie = !has_nvlink || cluster.nvlink_domain < cluster.gpus_per_node;
  if (key.starts_with("socket") || key == "pcie_latency") return peers_use_pcie;
  return true;
}

// A comment or a value must not spill onto the next line, whatever a file is called.
std::string on_one_line(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

void add_key(const Finding& finding, ImportedCluster& result) {
  const bool is_plain = finding.value.find_first_of("#:\"'[]{}&*!|>%@`,\n") == std::string::npos;
  const std::string value = is_plain ? finding.value : std::string(trim(json_text(finding.value)));
  const std::string why = on_one_line(finding.why);
  result.yaml += fmt::format("{:<31} # {}{}\n", finding.key + ": " + value,
                             finding.assumed ? "Assumed: " : "", why);
  result.keys.emplace_back(finding.key, finding.value);
  if (finding.assumed) {
    result.assumptions.push_back(fmt::format("{} = {} ({})", finding.key, finding.value, why));
  }
}

Finding choose_base(const ClusterDraft& draft, const Settings& keys) {
  const Setting* given = keys.find("cluster");
  if (given == nullptr) {
    Finding base = draft.base;
    if (base.assumed) base.why += "; choose another with --cluster";
    return base;
  }
  const bool is_shipped = find_shipped("topologies", given->text).has_value();
  return {"base", is_shipped ? given->text : std::filesystem::absolute(given->path()).string(),
          std::string(kGiven)};
}

}  // namespace

ImportedCluster import_topology(const std::vector<TopologySource>& sources, const Settings& keys) {
  ClusterDraft draft;
  for (const TopologySource& source : sources) read_source(source, draft);

  const Finding base = choose_base(draft, keys);
  const Setting which{"cluster", base.value};
  Choices choices(which);
  for (const auto& [key, setting] : keys.all()) {
    if (key == "cluster") continue;
    if (std::ranges::count(cluster_keys(), key, &KeyHelp::name) == 0) {
      throw setting.error("describes a job, and a cluster file cannot hold it");
    }
    choices.offer({key, setting.text, std::string(kGiven)});
  }
  for (const Finding& finding : draft.findings) choices.offer(finding);
  if (!draft.lacks_gpus.empty() && !choices.has("gpus_per_node") && !keys.has("cluster")) {
    throw InputError(
        "{}: lists no GPU; add the output of `nvidia-smi topo -m`, or give --cluster "
        "or --gpus-per-node",
        draft.lacks_gpus);
  }
  offer_derived(draft, load_cluster(which), base.assumed, choices);

  ImportedCluster result;
  result.yaml = "# Written by `ringcast topology import`. Correct what is marked Assumed.\n";
  for (const std::string& caveat : draft.caveats) {
    result.yaml += fmt::format("# Assumed: {}\n", on_one_line(caveat));
  }
  result.yaml += fmt::format("format: {}\n", kClusterFormat);
  add_key(base, result);
  const Cluster cluster = choices.cluster();
  for (const auto& [key, value] : cluster_values(cluster)) {
    if (choices.has(key)) {
      add_key(choices.at(key), result);
    } else if (matters(key, cluster)) {
      const bool is_nic = key == "nic_bandwidth" && cluster.nics_per_node > 0;
      add_key({std::string(key),
               is_nic ? fmt::format("{:g}Gb/s", cluster.nic_bandwidth.value * 8e-9) : value,
               "as in " + base.value, true},
              result);
    }
  }
  if (!draft.links.empty() && cluster.fabric == Fabric::graph) {
    result.yaml += "links:\n";
    for (const std::string& link : draft.links) result.yaml += fmt::format("  - {}\n", link);
  }
  result.assumptions.insert(result.assumptions.end(), draft.caveats.begin(), draft.caveats.end());
  return result;
}

Json to_json(const ImportedCluster& cluster) {
  Json json{{"format", kClusterFormat},
            {"cluster", Json::object()},
            {"assumptions", cluster.assumptions},
            {"yaml", cluster.yaml}};
  for (const auto& [key, value] : cluster.keys) json["cluster"][key] = value;
  return json;
}

}  // namespace ringcast
