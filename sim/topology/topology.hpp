// The network of one job as devices and links, and the routes between its GPUs.
#pragma once

#include <array>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "sim/topology/cluster.hpp"
#include "sim/topology/route_part.hpp"

namespace ringcast {

using DeviceId = std::int32_t;  // GPUs come first, numbered by rank.
using LinkId = std::int32_t;

// One direction of a cable.
struct Link {
  DeviceId from;
  DeviceId to;
  LinkKind kind;
  Bandwidth bandwidth;  // 0 if it never limits a route, as on a non-blocking spine.
  Seconds latency;
};

struct Route {
  boost::container::small_vector<LinkId, 6> links;  // Only the links that can limit its rate.
  Seconds latency{};
};

// The devices and links of one job: GPUs, NVSwitches, PCIe switches, sockets, NICs and switches.
class Topology {
 public:
  // Refuses a cluster in which some GPU of the job cannot reach another.
  Topology(const Cluster& cluster, int gpus);
  Topology(const Topology&) = delete;
  Topology(Topology&&) = delete;
  Topology& operator=(const Topology&) = delete;
  Topology& operator=(Topology&&) = delete;
  ~Topology();

  [[nodiscard]] const Cluster& cluster() const { return cluster_; }
  [[nodiscard]] int gpus() const { return gpus_; }
  [[nodiscard]] const std::vector<Link>& links() const { return links_; }
  [[nodiscard]] bool has_device(std::string_view name) const;
  [[nodiscard]] std::string device_name(DeviceId device) const;
  [[nodiscard]] std::string link_name(LinkId link) const;

  // These three describe a generated topology's trees. A root's uplink is -1. The link with the id
  // after an uplink's is the same cable in the other direction.
  [[nodiscard]] DeviceId devices() const { return static_cast<DeviceId>(uplinks_[0].size()); }
  [[nodiscard]] LinkId uplink(LinkKind kind, DeviceId device) const {
    return uplinks_[static_cast<std::size_t>(kind)][device];
  }
  [[nodiscard]] DeviceId nic_of(int gpu) const { return nic_of_[gpu]; }

  // For each device of a written graph, the link on which the quickest path from `source` reaches
  // it, or -1.
  [[nodiscard]] std::vector<LinkId> quickest_paths(DeviceId source) const;

 private:
  friend class Router;
  friend class TopologyBuilder;
  struct Graph;

  Cluster cluster_;
  int gpus_;
  std::vector<Link> links_;
  std::unique_ptr<Graph> graph_;
  // A generated cluster is one tree for each kind of link, in which a parent has a higher number
  // than its children.
  std::array<std::vector<LinkId>, 3> uplinks_;
  std::vector<DeviceId> nic_of_;
  // Each GPU's route to its NIC and back, cached because every route between nodes includes them.
  std::vector<Route> to_nic_;
  std::vector<Route> from_nic_;
};

// Finds routes on demand. It caches its searches, so each thread needs its own Router.
class Router {
 public:
  explicit Router(const Topology& topology) : topology_(topology) {}

  // Between nodes, the data first crosses NVLink to the GPU `exit`, and leaves through that GPU's
  // NIC. `part` is ignored in a written graph.
  void find(int from, int to, int exit, Route& route, RoutePart part = RoutePart::whole);

 private:
  friend class Topology;

  [[gnu::noinline]] const std::vector<LinkId>& arrivals_from(int gpu);
  void cross_tree(LinkKind kind, DeviceId from, DeviceId to, Route& route,
                  RoutePart part = RoutePart::whole) const;

  const Topology& topology_;
  std::unordered_map<int, std::vector<LinkId>> searched_;
};

}  // namespace ringcast
