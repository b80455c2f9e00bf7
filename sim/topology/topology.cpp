#include <boost/graph/dijkstra_shortest_paths_no_color_map.hpp>

#include "sim/support/text.hpp"
#include "sim/topology/graph.hpp"

namespace ringcast {
namespace {

template <class Devices>
struct ArrivalRecorder {
  using event_filter = boost::on_edge_relaxed;  // NOLINT(readability-identifier-naming): Boost's.
  std::vector<LinkId>* arrivals;

  void operator()(typename Devices::edge_descriptor edge, const Devices& devices) const {
    (*arrivals)[boost::target(edge, devices)] = devices[edge].link;
  }
};

void append(const Route& part, Route& route) {
  for (const LinkId link : part.links) route.links.push_back(link);
  route.latency += part.latency;
}

}  // namespace

Topology::Topology(const Cluster& cluster, int gpus)
    : cluster_(cluster), gpus_(gpus), graph_(std::make_unique<Graph>()) {
  TopologyBuilder(*this).build();
  const Router router(*this);
  for (int gpu = 0; gpu < gpus && cluster.fabric != Fabric::graph && cluster.rails() > 0; ++gpu) {
    router.cross_tree(LinkKind::pcie, gpu, nic_of_[gpu], to_nic_.emplace_back());
    router.cross_tree(LinkKind::pcie, nic_of_[gpu], gpu, from_nic_.emplace_back());
  }
}

Topology::~Topology() = default;

bool Topology::has_device(std::string_view name) const {
  const std::string wanted = lower_case(name);
  const auto [begin, end] = boost::vertices(graph_->devices);
  return std::any_of(begin, end,
                     [&](auto device) { return graph_->devices[device].name == wanted; });
}

std::string Topology::device_name(DeviceId device) const { return graph_->devices[device].name; }

std::string Topology::link_name(LinkId link) const {
  return device_name(links_[link].from) + " -> " + device_name(links_[link].to);
}

std::vector<LinkId> Topology::quickest_paths(DeviceId source) const {
  const auto& devices = graph_->devices;
  std::vector<LinkId> arrivals(boost::num_vertices(devices), -1);
  const ArrivalRecorder<decltype(Graph::devices)> recorder{&arrivals};
  boost::dijkstra_shortest_paths_no_color_map(
      devices, source,
      boost::weight_map(boost::get(&Graph::Edge::seconds, devices))
          .visitor(boost::make_dijkstra_visitor(recorder)));
  return arrivals;
}

const std::vector<LinkId>& Router::arrivals_from(int gpu) {
  std::vector<LinkId>& arrivals = searched_[gpu];
  if (arrivals.empty()) arrivals = topology_.quickest_paths(gpu);
  return arrivals;
}

[[gnu::flatten]] void Router::find(int from, int to, int exit, Route& route, RoutePart part) {
  route.links.clear();
  route.latency = {};
  const Cluster& cluster = topology_.cluster_;
  if (cluster.fabric == Fabric::graph) {
    const std::vector<LinkId>& arrivals = arrivals_from(from);
    for (DeviceId at = to; at != from; at = topology_.links_[arrivals[at]].from) {
      const Link& link = topology_.links_[arrivals[at]];
      if (link.bandwidth.value > 0) route.links.push_back(arrivals[at]);
      route.latency += link.latency;
    }
    return;
  }
  const LinkKind transport = cluster.transport(from, to);
  if (transport != LinkKind::network) {
    cross_tree(transport, from, to, route, part);
    return;
  }
  if (part != RoutePart::inbound) {
    cross_tree(LinkKind::nvlink, from, exit, route);
    append(topology_.to_nic_[exit], route);
  }
  cross_tree(LinkKind::network, topology_.nic_of_[exit], topology_.nic_of_[to], route, part);
  if (part != RoutePart::outbound) append(topology_.from_nic_[to], route);
}

void Router::cross_tree(LinkKind kind, DeviceId from, DeviceId to, Route& route,
                        RoutePart part) const {
  const std::vector<LinkId>& uplinks = topology_.uplinks_[static_cast<std::size_t>(kind)];
  Seconds latency = route.latency;
  const auto hop = [&](DeviceId& lower, int down, bool loads) {
    const LinkId link = uplinks[lower] + down;
    const Link& found = topology_.links_[link];
    if (loads && found.bandwidth.value > 0) route.links.push_back(link);
    latency += found.latency;
    lower = down == 0 ? found.to : found.from;
  };
  while (from != to) {
    if (from < to) {
      hop(from, 0, part != RoutePart::inbound);
    } else {
      hop(to, 1, part != RoutePart::outbound);
    }
  }
  route.latency = latency;
}

}  // namespace ringcast
