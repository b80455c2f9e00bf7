// The network file of ASTRA-sim's analytical back ends: GPUs form a grid, and along each dimension
// they are joined by a switch, a ring or a full mesh. The first dimension is taken as the node.
#include <algorithm>

#include "calibration/import/cluster_draft.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/settings.hpp"
#include "sim/support/text.hpp"
#include "sim/support/units.hpp"

namespace ringcast::topology_import {
namespace {

// Keeps the cluster file within the size limit for YAML.
constexpr std::size_t kWrittenLinks = 32768;
constexpr auto kAstraKeys = name_list("topology", "npus_count", "bandwidth", "latency");

enum class Wiring : std::uint8_t { switched, ring, mesh };
constexpr auto names_of(Wiring /*tag*/) { return name_list("Switch", "Ring", "FullyConnected"); }

struct Dimension {
  Wiring wiring;
  std::int64_t size;
  double gigabytes;    // GB/s, on each link.
  double nanoseconds;  // The latency of one link. A path through a switch has two.

  [[nodiscard]] std::string bandwidth() const { return fmt::format("{}GB/s", gigabytes); }
  [[nodiscard]] std::string latency(int links) const {
    return fmt::format("{}ns", nanoseconds * links);
  }
  [[nodiscard]] std::string end_to_end() const {
    return latency(wiring == Wiring::switched ? 2 : 1);
  }
};

std::vector<Dimension> parse_dimensions(std::string_view text, const std::string& file) {
  const Settings settings = parse_yaml(std::string(text), file).settings;
  settings.allow_only(kAstraKeys);
  for (const std::string_view key : kAstraKeys) {
    if (!settings.has(key)) throw InputError("{}: {} is missing", file, key);
  }
  const std::size_t count = split(settings.find("topology")->text, " ").size();
  if (count == 0 || count > limits::kNesting) {
    throw settings.find("topology")
        ->error(fmt::format("must have 1 to {} dimensions", limits::kNesting));
  }
  const auto item = [&](std::string_view key, std::size_t index) {
    Setting one = *settings.find(key);
    const std::vector<std::string_view> items = split(one.text, " ");
    if (items.size() != count)
      throw one.error(fmt::format("must have {} values, as topology has", count));
    one.text = std::string(items[index]);
    Settings single;
    single.add(one);
    return single;
  };
  std::vector<Dimension> dimensions;
  std::int64_t gpus = 1;
  for (std::size_t i = 0; i < count; ++i) {
    dimensions.push_back({*item("topology", i).choice<Wiring>("topology"),
                          *item("npus_count", i).count("npus_count", 1, limits::kGpus / gpus),
                          *item("bandwidth", i).number("bandwidth", 1e-3, 1e5),
                          *item("latency", i).number("latency", 0, 1e8)});
    gpus *= dimensions.back().size;
  }
  return dimensions;
}

void write_links(const std::vector<Dimension>& dimensions, std::int64_t gpus, ClusterDraft& draft) {
  std::int64_t stride = 1;
  for (std::size_t d = 0; d < dimensions.size(); ++d) {
    const Dimension& dimension = dimensions[d];
    const auto link = [&](std::int64_t from, const std::string& to) {
      if (draft.links.size() == kWrittenLinks) {
        throw InputError("{}: has more than the limit of {} links", draft.file, kWrittenLinks);
      }
      draft.links.push_back(
          fmt::format("{{from: gpu{}, to: {}, bandwidth: {}, latency: {}, kind: {}}}", from, to,
                      dimension.bandwidth(), dimension.latency(1), d == 0 ? "nvlink" : "network"));
    };
    for (std::int64_t gpu = 0; gpu < gpus && dimension.size > 1; ++gpu) {
      const std::int64_t position = gpu / stride % dimension.size;
      const std::int64_t first = gpu - position * stride;
      const auto peer = [&](std::int64_t at) { return fmt::format("gpu{}", first + at * stride); };
      if (dimension.wiring == Wiring::switched) {
        link(gpu, fmt::format("switch{}_{}", d, first));
      } else if (dimension.wiring == Wiring::ring && dimension.size > 2) {
        link(gpu, peer((position + 1) % dimension.size));
      } else {
        for (std::int64_t at = position + 1; at < dimension.size; ++at) link(gpu, peer(at));
      }
    }
    stride *= dimension.size;
  }
}

}  // namespace

void read_astra_network(std::string_view text, ClusterDraft& draft) {
  const std::vector<Dimension> dimensions = parse_dimensions(text, draft.file);
  const Dimension& node = dimensions[0];
  draft.found("gpus_per_node", node.size, "the first dimension");
  draft.found("nvlink_domain", node.size, "the first dimension");
  draft.found("nvlink_bandwidth", node.bandwidth(), "the first dimension");
  draft.found("nvlink_latency", node.end_to_end(), "over the links between two GPUs");
  draft.caveat(
      "its bandwidths are the links' own; if they were lowered to match a measurement, "
      "NCCL's overheads now count twice");
  if (dimensions.size() > 1) {
    draft.found("nics_per_node", node.size, "each GPU has its own link");
    draft.found("nic_bandwidth", dimensions[1].bandwidth(), "the second dimension");
    draft.found("nic_latency", dimensions[1].end_to_end(), "over the links between two GPUs");
    draft.found("pcie_bandwidth", "none", "ASTRA-sim has no PCIe");
  }
  const auto is_switch = [](const Dimension& one) { return one.wiring == Wiring::switched; };
  if (dimensions.size() <= 2 && std::all_of(dimensions.begin(), dimensions.end(), is_switch)) {
    if (dimensions.size() == 1) return;
    draft.found("fabric", "rail", "a switch for each GPU of the node");
    draft.found("nodes_per_leaf", dimensions[1].size, "the second dimension");
    return;
  }
  std::int64_t gpus = 1;
  for (const Dimension& dimension : dimensions) gpus *= dimension.size;
  draft.found("fabric", "graph",
              fmt::format("{} GPUs, whose links are listed below; change speeds there", gpus));
  write_links(dimensions, gpus, draft);
}

}  // namespace ringcast::topology_import
