#include <charconv>

#include "sim/support/text.hpp"
#include "sim/topology/graph.hpp"

namespace ringcast {
namespace {

constexpr Bytes kTypicalMessage = mebibytes(1);
constexpr auto kGeneratedKinds =
    name_list("gpu", "nvswitch", "nic", "pcie", "socket", "leaf", "spine");

int whole_groups(Index count, int size) { return static_cast<int>(ceil_div(count, size)); }

}  // namespace

void TopologyBuilder::build() {
  add_devices("gpu", topology_.gpus_);
  if (cluster_.fabric != Fabric::graph) {
    generate_nvlink();
    generate_nodes();
  }
  for (const LinkSpec& spec : cluster_.links) {
    if (cluster_.fabric == Fabric::graph && spec.to) {
      add_written_link(spec);
    } else {
      change_links(spec);
    }
  }
  if (cluster_.fabric == Fabric::graph) add_edges();
  check_reachable();
}

void TopologyBuilder::add_edges() {
  LinkId id = 0;
  for (const Link& link : topology_.links_) {
    const Seconds sending = link.bandwidth.value > 0 ? kTypicalMessage / link.bandwidth : Seconds{};
    boost::add_edge(link.from, link.to, {id++, (link.latency + sending).count()},
                    topology_.graph_->devices);
  }
}

DeviceId TopologyBuilder::add_devices(std::string_view kind, int count) {
  auto& devices = topology_.graph_->devices;
  const auto first = static_cast<DeviceId>(boost::num_vertices(devices));
  for (int i = 0; i < count; ++i) boost::add_vertex({fmt::format("{}{}", kind, i)}, devices);
  for (auto& uplinks : topology_.uplinks_) uplinks.resize(first + count, -1);
  kinds_.emplace_back(kind, Range{first, first + count});
  return first;
}

void TopologyBuilder::attach(LinkKind kind, DeviceId child, DeviceId parent, Bandwidth bandwidth,
                             Seconds latency) {
  auto& links = topology_.links_;
  topology_.uplinks_.at(static_cast<std::size_t>(kind))[child] = static_cast<LinkId>(links.size());
  links.push_back({child, parent, kind, bandwidth, latency});
  links.push_back({parent, child, kind, bandwidth, latency});
}

void TopologyBuilder::generate_nvlink() {
  if (cluster_.nvlink_bandwidth.value == 0) return;
  const int domain = cluster_.nvlink_domain;
  const DeviceId first_switch = add_devices("nvswitch", whole_groups(topology_.gpus_, domain));
  for (int gpu = 0; gpu < topology_.gpus_; ++gpu) {
    attach(LinkKind::nvlink, gpu, first_switch + gpu / domain, cluster_.nvlink_bandwidth,
           cluster_.nvlink_latency / 2);
  }
}

void TopologyBuilder::generate_nodes() {
  const int node_size = cluster_.gpus_per_node;
  const int nodes = whole_groups(topology_.gpus_, node_size);
  const int rails = cluster_.rails();
  const int switches = whole_groups(node_size, cluster_.gpus_per_pcie_switch);
  const int sockets = std::min(cluster_.sockets, switches);
  const DeviceId first_nic = add_devices("nic", nodes * rails);
  const DeviceId first_switch = add_devices("pcie", nodes * switches);
  const DeviceId first_socket = add_devices("socket", nodes * sockets);
  const auto switch_of = [&](int node, int local) {
    return first_switch + node * switches + local / cluster_.gpus_per_pcie_switch;
  };
  const Bandwidth pcie = cluster_.pcie_bandwidth;
  // Through a NIC, the PCIe latency is part of nic_latency.
  const Seconds hop = cluster_.pcie_latency / 2;

  for (int gpu = 0; gpu < topology_.gpus_; ++gpu) {
    const int node = cluster_.node_of(gpu);
    attach(LinkKind::pcie, gpu, switch_of(node, gpu % node_size), pcie, hop);
    topology_.nic_of_.push_back(first_nic + node * rails + cluster_.rail_of(gpu));
  }
  for (int node = 0; node < nodes; ++node) {
    for (int rail = 0; rail < rails; ++rail) {
      // A NIC's PCIe slot carries the same traffic as its port, so it limits only if it is slower.
      attach(LinkKind::pcie, first_nic + node * rails + rail,
             switch_of(node, whole_groups(Index{rail} * node_size, rails)),
             pcie < cluster_.rail_bandwidth() ? pcie : Bandwidth{}, Seconds{});
    }
    const DeviceId node_socket = first_socket + node * sockets;
    for (int i = 0; i < switches; ++i) {
      attach(LinkKind::pcie, first_switch + node * switches + i,
             node_socket + static_cast<int>(Index{i} * sockets / switches), pcie, hop);
    }
    for (int i = 0; i + 1 < sockets; ++i) {
      attach(LinkKind::pcie, node_socket + i, node_socket + sockets - 1, cluster_.socket_bandwidth,
             hop);
    }
  }
  if (rails > 0) generate_fabric(first_nic, nodes);
}

// The spine is modelled as one switch, assuming that traffic spreads evenly over a leaf's uplinks.
void TopologyBuilder::generate_fabric(DeviceId first_nic, int nodes) {
  const int rails = cluster_.rails();
  const int leaves_per_group = cluster_.fabric == Fabric::rail ? rails : 1;
  const int leaves = whole_groups(nodes, cluster_.nodes_per_leaf) * leaves_per_group;
  const DeviceId first_leaf = add_devices("leaf", leaves);
  const DeviceId spine = add_devices("spine", 1);
  const Seconds hop = std::max(Seconds{}, cluster_.nic_latency - cluster_.pcie_latency) / 2;
  for (int nic = 0; nic < nodes * rails; ++nic) {
    const int group = nic / rails / cluster_.nodes_per_leaf;
    attach(LinkKind::network, first_nic + nic,
           first_leaf + group * leaves_per_group + nic % leaves_per_group,
           cluster_.rail_bandwidth(), hop);
  }
  const double ports = 1.0 * cluster_.nodes_per_leaf * rails / leaves_per_group;
  const Bandwidth uplink = cluster_.oversubscription > 1
                               ? cluster_.rail_bandwidth() * (ports / cluster_.oversubscription)
                               : Bandwidth{};
  for (int leaf = 0; leaf < leaves; ++leaf) {
    attach(LinkKind::network, first_leaf + leaf, spine, uplink, Seconds{});
  }
}

void TopologyBuilder::add_written_link(const LinkSpec& spec) {
  // GPUs beyond the job stay in the graph, since traffic may pass through them.
  const auto device = [&](const Setting& name) {
    if (const auto known = find_generated(name)) return *known;
    const DeviceId id = static_cast<DeviceId>(
        boost::add_vertex({lower_case(name.text)}, topology_.graph_->devices));
    return named_[lower_case(name.text)] = id;
  };
  const DeviceId from = device(spec.from);
  const DeviceId to = device(*spec.to);
  if (from == to) throw spec.to->error("a link must join two different devices");
  const Link link{from, to, spec.kind.value_or(LinkKind::network), *spec.bandwidth,
                  spec.latency.value_or(Seconds{})};
  topology_.links_.push_back(link);
  if (!spec.one_way)
    topology_.links_.push_back({to, from, link.kind, link.bandwidth, link.latency});
}

std::optional<DeviceId> TopologyBuilder::find_generated(const Setting& name) const {
  const std::string text = lower_case(name.text);
  if (const auto written = named_.find(text); written != named_.end()) return written->second;
  const std::size_t digits = text.find_last_not_of("0123456789") + 1;
  Index number = kUnbounded;
  std::from_chars(text.data() + digits, text.data() + text.size(), number);
  for (const auto& [kind, devices] : kinds_) {
    if (kind == text.substr(0, digits) && number < devices.size()) {
      return static_cast<DeviceId>(devices.begin + number);
    }
  }
  return std::nullopt;
}

void TopologyBuilder::change_links(const LinkSpec& spec) {
  // A valid name that matches no device is in a part of the cluster outside this job, and is
  // ignored.
  const auto device = [&](const Setting& name) {
    const auto found = find_generated(name);
    const std::string kind =
        lower_case(name.text).substr(0, name.text.find_last_not_of("0123456789") + 1);
    const bool well_formed = cluster_.fabric != Fabric::graph && kind.size() < name.text.size() &&
                             std::count(kGeneratedKinds.begin(), kGeneratedKinds.end(), kind) > 0;
    if (!found && !well_formed) {
      throw name.error(fmt::format("names no device; a name is such as {}0",
                                   nearest_name(kind, kGeneratedKinds)));
    }
    return found;
  };
  const auto from = device(spec.from);
  const auto to = spec.to ? device(*spec.to) : from;
  if (!from || !to) return;
  std::vector<Link*> named;
  for (Link& link : topology_.links_) {
    const bool leaves = link.from == *from && (!spec.to || link.to == *to);
    const bool enters = link.to == *from && (!spec.to || link.from == *to) && !spec.one_way;
    if ((leaves || enters) && spec.kind.value_or(link.kind) == link.kind) named.push_back(&link);
  }
  // The speed of a NIC or a GPU is that of its port, not of its PCIe slot.
  const auto is_slot = [](const Link* link) { return link->kind == LinkKind::pcie; };
  if (!std::all_of(named.begin(), named.end(), is_slot)) std::erase_if(named, is_slot);
  for (Link* link : named) {
    link->bandwidth = spec.bandwidth.value_or(link->bandwidth);
    link->latency = spec.latency.value_or(link->latency);
  }
  if (named.empty()) throw spec.from.error("has no such link; to add links, write `fabric: graph`");
}

void TopologyBuilder::check_reachable() const {
  const auto refuse = [&](int from, int to, std::string_view cure) {
    throw InputError(
        "cluster = {}: gpu{} cannot reach gpu{}, and every GPU must reach every "
        "other; {}, or use at most {} GPUs",
        cluster_.name, from, to, cure, std::max(from, to));
  };
  if (cluster_.fabric != Fabric::graph) {
    for (int gpu = 1; gpu < topology_.gpus_ && cluster_.rails() == 0; ++gpu) {
      if (cluster_.transport(0, gpu) == LinkKind::network) refuse(0, gpu, "set nics_per_node");
    }
    return;
  }
  const bool symmetric = std::none_of(cluster_.links.begin(), cluster_.links.end(),
                                      [](const LinkSpec& link) { return link.one_way; });
  for (int from = 0; from < (symmetric ? 1 : topology_.gpus_); ++from) {
    const std::vector<LinkId> arrivals = topology_.quickest_paths(from);
    for (int to = 0; to < topology_.gpus_; ++to) {
      if (to != from && arrivals[to] < 0) refuse(from, to, "add a link");
    }
  }
}

}  // namespace ringcast
