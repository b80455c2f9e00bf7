#include <boost/graph/dijkstra_shortest_paths_no_color_map.hpp>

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

}  // namespace

Topology::Topology(const Cluster& cluster, int gpus)
    : cluster_(cluster), gpus_(gpus), graph_(std::make_unique<Graph>()) {
  TopologyBuilder(*this).build();
}

Topology::~Topology() = default;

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

void Router::find(int from, int to, int exit, Route& route, RoutePart part) {
  route.links.clear();
  route.latency = {};
  const Cluster& cluster = topology_.cluster_;
  if (cluster.fabric == Fabric::graph) {
    std::vector<LinkId>& arrivals = searched_[from];
    if (arrivals.empty()) arrivals = topology_.quickest_paths(from);
    for (DeviceId at = to; at != from; at = topology_.links_[arrivals[at]].from) {
      add(arrivals[at], route);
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
    cross_tree(LinkKind::pcie, exit, topology_.nic_of_[exit], route);
  }
  cross_tree(LinkKind::network, topology_.nic_of_[exit], topology_.nic_of_[to], route, part);
  if (part != RoutePart::outbound) cross_tree(LinkKind::pcie, topology_.nic_of_[to], to, route);
}

void Router::cross_tree(LinkKind kind, DeviceId from, DeviceId to, Route& route,
                        RoutePart part) const {
  const std::vector<LinkId>& uplinks = topology_.uplinks_.at(static_cast<std::size_t>(kind));
  while (from != to) {
    const bool climbs = from < to;
    DeviceId& lower = climbs ? from : to;
    const LinkId up = uplinks[lower];
    if (part == (climbs ? RoutePart::inbound : RoutePart::outbound)) {
      route.latency += topology_.links_[up].latency;
    } else {
      add(climbs ? up : up + 1, route);
    }
    lower = topology_.links_[up].to;
  }
}

void Router::add(LinkId link, Route& route) const {
  const Link& found = topology_.links_[link];
  if (found.bandwidth.value > 0) route.links.push_back(link);
  route.latency += found.latency;
}

}  // namespace ringcast
