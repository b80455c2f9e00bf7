#include "calibration/import/topology_import.hpp"

#include <nlohmann/json.hpp>

#include "calibration/import/cluster_draft.hpp"
#include "calibration/import/gpu_products.hpp"
#include "sim/support/shipped.hpp"
#include "sim/support/text.hpp"
#include "sim/topology/cluster.hpp"
#include "sim/topology/fabric_keys.hpp"

namespace ringcast {
namespace {

using topology_import::ClusterDraft;
using topology_import::FoundKey;

constexpr std::string_view kGiven = "given on the command line";
constexpr auto kGpuFigures = name_list("gpu_peak", "gpu_sms", "gpu_memory", "gpu_memory_bandwidth");

// One value for each key, laid over a base cluster.
class Choices {
 public:
  explicit Choices(const Setting& base) : base_(base) {}

  // What the user gives beats what a file says, which beats an assumption.
  void offer(const FoundKey& finding) {
    const auto [held, is_new] = chosen_.try_emplace(finding.key, finding);
    if (is_new || finding.assumed || held->second.why == kGiven) return;
    if (!held->second.assumed && held->second.value != finding.value) {
      throw InputError("{} is {} ({}) but also {} ({}); give the key to settle it", finding.key,
                       held->second.value, held->second.why, finding.value, finding.why);
    }
    held->second = finding;
  }

  [[nodiscard]] bool has(std::string_view key) const { return chosen_.contains(key); }
  [[nodiscard]] const FoundKey& at(std::string_view key) const { return chosen_.find(key)->second; }

  [[nodiscard]] Cluster cluster() const {
    Settings settings;
    for (const auto& [key, finding] : chosen_) {
      settings.set(key, finding.value, finding.why == kGiven ? "" : finding.why);
    }
    return load_cluster(base_, settings);
  }

 private:
  Setting base_;
  std::map<std::string, FoundKey, std::less<>> chosen_;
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
  if (key.starts_with("gpu_") || key.starts_with("slow_") || key == "nccl_without") return false;
  if (cluster.fabric == Fabric::graph) return false;
  // The keys of fabric_keys.hpp are written only if a file shows them.
  const auto is_key = [&](const auto& value) { return value.first == key; };
  if (std::ranges::any_of(fabric_values(cluster), is_key)) return false;
  if (key == "oversubscription" || key == "nodes_per_leaf") return cluster.direct_links == 0;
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

void add_key(const FoundKey& finding, ImportedCluster& result) {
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

FoundKey choose_base(const ClusterDraft& draft, const Settings& keys) {
  const Setting* given = keys.find("cluster");
  if (given == nullptr) {
    FoundKey base = draft.base;
    if (base.assumed) base.why += "; choose another with --cluster";
    return base;
  }
  const bool is_shipped = find_shipped("topologies", given->text).has_value();
  return {"base", is_shipped ? given->text : std::filesystem::absolute(given->path()).string(),
          std::string(kGiven)};
}

InputError unshipped_gpu(const FoundKey& gpu, const FoundKey& base) {
  return InputError(
      "no shipped cluster has this GPU, {} ({}); give its --gpu-peak, --gpu-sms, --gpu-memory and "
      "--gpu-memory-bandwidth, or --cluster with a file that describes it, or --cluster {} to "
      "price "
      "it as that cluster's GPU",
      excerpt(gpu.value), gpu.why, base.value);
}

// The file's `gpu`, unless that is the base's. A GPU is never passed off as one that it is not.
std::optional<FoundKey> choose_gpu(ClusterDraft& draft, const FoundKey& base,
                                   const Settings& keys) {
  const Cluster cluster = load_cluster({"cluster", base.value});
  const bool is_given = base.why == kGiven;
  const bool has_figures =
      std::ranges::all_of(kGpuFigures, [&](std::string_view key) { return keys.has(key); });
  // A file named after the H100 that shows no NVLink is more likely of its PCIe part.
  const bool lacks_nvlink = std::ranges::any_of(draft.findings, [](const FoundKey& finding) {
    return finding.key == "nvlink_bandwidth" && finding.value == "none";
  });
  const bool is_in_doubt = draft.gpu && draft.gpu->assumed && is_shipped_gpu(draft.gpu->value) &&
                           lacks_nvlink && cluster.nvlink_bandwidth.value > 0;
  if (!draft.gpu || is_in_doubt) {
    if (is_given) return std::nullopt;
    return FoundKey{
        "gpu", has_figures ? "unknown GPU" : "unknown GPU, priced as " + cluster.gpu.name,
        "no file says which it is; give --cluster, or add the output of `nvidia-smi -L`", true};
  }
  const FoundKey& named = *draft.gpu;
  const GpuMatch match = match_gpu(named.value, cluster.gpu);
  if (match == GpuMatch::same) return std::nullopt;
  if (match == GpuMatch::other_memory && is_shipped_gpu(named.value)) {
    const Settings memory = product_named_in(named.value)->memory_keys();
    for (const auto& [key, setting] : memory.all()) {
      draft.findings.push_back({key, setting.text, named.why, named.assumed});
    }
    if (!memory.all().empty()) return std::nullopt;
  }
  if (has_figures) return named;
  if (!is_given) throw unshipped_gpu(named, base);
  draft.caveats.push_back(fmt::format("the GPU is the {} of --cluster, and not {} ({})",
                                      cluster.gpu.name, excerpt(named.value), named.why));
  return std::nullopt;
}

// What a file is known to leave out must come from the user, and not from a guessed base.
void refuse_gaps(const ClusterDraft& draft, const Choices& choices, const Settings& keys) {
  if (keys.has("cluster")) return;
  if (!draft.lacks_gpus.empty() && !choices.has("gpus_per_node")) {
    throw InputError(
        "{}: lists no GPU; add the output of `nvidia-smi topo -m`, or give --cluster "
        "or --gpus-per-node",
        draft.lacks_gpus);
  }
  if (!draft.hides_nvlink.empty() && !draft.nvlinks && !choices.has("nvlink_bandwidth")) {
    throw InputError(
        "{}: `nvidia-smi topo -mp` hides NVLink; give the output of `nvidia-smi topo -m`, or "
        "--cluster or --nvlink-bandwidth",
        draft.hides_nvlink);
  }
}

}  // namespace

ImportedCluster import_topology(const std::vector<TopologySource>& sources, const Settings& keys) {
  ClusterDraft draft;
  for (const TopologySource& source : sources) {
    draft.file = source.name;
    read_topology_text(source.text, draft);
  }

  const FoundKey base = choose_base(draft, keys);
  const std::optional<FoundKey> gpu = choose_gpu(draft, base, keys);
  const Setting which{"cluster", base.value};
  Choices choices(which);
  for (const auto& [key, setting] : keys.all()) {
    if (key == "cluster") continue;
    if (std::ranges::count(cluster_keys(), key, &KeyHelp::name) == 0) {
      throw setting.error("describes a job, and a cluster file cannot hold it");
    }
    choices.offer({key, setting.text, std::string(kGiven)});
  }
  for (const FoundKey& finding : draft.findings) choices.offer(finding);
  refuse_gaps(draft, choices, keys);
  offer_derived(draft, load_cluster(which), base.assumed, choices);

  ImportedCluster result;
  result.yaml = "# Written by `ringcast topology import`. Correct what is marked Assumed.\n";
  for (const std::string& caveat : draft.caveats) {
    result.yaml += fmt::format("# Assumed: {}\n", on_one_line(caveat));
  }
  result.yaml += fmt::format("format: {}\n", kClusterFormat);
  add_key(base, result);
  if (gpu) add_key(*gpu, result);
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
