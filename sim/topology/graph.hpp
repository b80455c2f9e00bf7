// Topology's Boost graph and its builder. They are kept out of topology.hpp to save compile time.
#pragma once

#include <boost/graph/adjacency_list.hpp>

#include "sim/topology/topology.hpp"

namespace ringcast {

struct Topology::Graph {
  struct Device {
    std::string name;
  };
  struct Edge {
    LinkId link;
    double seconds;  // The time to carry a typical message, which routing minimises.
  };
  boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, Device, Edge> devices;
};

// Fills a topology from its cluster.
class TopologyBuilder {
 public:
  explicit TopologyBuilder(Topology& topology) : topology_(topology), cluster_(topology.cluster_) {}
  void build();

 private:
  DeviceId add_devices(std::string_view kind, int count);
  void attach(LinkKind kind, DeviceId child, DeviceId parent, Bandwidth bandwidth, Seconds latency);
  void generate_nvlink();
  void generate_nodes();
  void generate_fabric(DeviceId first_nic, int nodes);
  void add_edges();
  void add_written_link(const LinkSpec& spec);
  void change_links(const LinkSpec& spec);
  [[nodiscard]] std::optional<DeviceId> find_generated(const Setting& name) const;
  void check_reachable() const;

  Topology& topology_;
  const Cluster& cluster_;
  std::unordered_map<std::string, DeviceId> named_;
  std::vector<std::pair<std::string_view, Range>> kinds_;
};

}  // namespace ringcast
