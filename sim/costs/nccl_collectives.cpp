#include <bit>
#include <cmath>

#include "sim/costs/nccl.hpp"

namespace ringcast {
namespace {

enum class Algorithm : std::uint8_t { ring, tree, in_switch };

// The constants of NCCL's tuning model, in microseconds.
struct Protocol {
  Algorithm algorithm;
  double payload;  // The fraction of the wire that is data.
  bool needs_nvlink;
  double base;
  std::array<double, 3> hop;  // By LinkKind.
};
constexpr std::array<Protocol, 7> kProtocols{{
    {Algorithm::ring, 0.5, false, 6.6, {0.6, 1.0, 2.7}},         // LL
    {Algorithm::ring, 0.92, true, 14, {1.9, 2.5, 4.0}},          // LL128
    {Algorithm::ring, 1, false, 8.4, {3.4, 5.7, 14}},            // Simple
    {Algorithm::tree, 1 / 3.8, false, 6.8, {0.6, 1.0, 5.0}},     // LL
    {Algorithm::tree, 120.0 / 128, true, 14, {1.25, 1.9, 8.5}},  // LL128
    {Algorithm::tree, 1, false, 8.4, {4.0, 4.0, 14}},            // Simple
    {Algorithm::in_switch, 1, true, 0, {25, 25, 20.9}},          // NVLS, NVLSTree
}};
constexpr int kOneNodeChannels = 24;
constexpr int kManyNodeChannels = 16;

// What one choice of algorithm and protocol puts on the wires.
struct Traffic {
  double local_bytes;    // From each member to the next on its node.
  double network_bytes;  // Out of each node, over all its rails.
  Seconds latency;
  Seconds estimate;
};

class Planner {
 public:
  Planner(const NcclParameters& parameters, const Cluster& cluster,
          const NcclCommunicator& communicator, CollectiveKind kind, Bytes size)
      : p_(parameters),
        cluster_(cluster),
        c_(communicator),
        reduces_all_(kind == CollectiveKind::all_reduce),
        size_(static_cast<double>(size.value)) {}

  [[nodiscard]] Traffic quickest() const {
    Traffic best{0, 0, {}, Seconds::max()};
    for (const Protocol& protocol : kProtocols) {
      if (!allows(protocol)) continue;
      const Traffic traffic = plan(protocol);
      if (traffic.estimate < best.estimate) best = traffic;
    }
    return best;
  }

 private:
  [[nodiscard]] bool allows(const Protocol& protocol) const {
    if (protocol.needs_nvlink && c_.local != LinkKind::nvlink) return false;
    if (protocol.algorithm == Algorithm::in_switch &&
        (cluster_.gpu.architecture < Architecture::hopper || c_.per_node <= 2 ||
         cluster_.fabric == Fabric::graph)) {
      return false;
    }
    return protocol.algorithm == Algorithm::ring || reduces_all_;
  }

  [[nodiscard]] Traffic plan(const Protocol& protocol) const {
    const double ranks = c_.group.size;
    const double per_node = c_.per_node;
    const double local_hop = protocol.hop.at(static_cast<std::size_t>(c_.local)) * p_.hop_scale;
    const double network_hop = protocol.hop[2] * p_.network_hop_scale;
    const double depth = std::bit_width(static_cast<unsigned>(c_.nodes)) - 1;

    Traffic traffic{};
    double hops = 0;
    if (protocol.algorithm == Algorithm::ring) {
      const double laps = reduces_all_ ? 2 : 1;
      const double bytes = laps * size_ * (ranks - 1) / ranks;
      traffic = {bytes / p_.ring_efficiency, bytes};
      hops = laps * ((ranks - c_.nodes) * local_hop + (c_.nodes - 1) * network_hop);
    } else if (protocol.algorithm == Algorithm::tree) {
      // Up the tree and down again.
      traffic = {2 * size_ / p_.tree_efficiency, 2 * size_ / p_.tree_efficiency};
      hops = 2 * ((per_node - 1) * local_hop + depth * network_hop);
    } else {
      // Two nodes just trade their sums.
      traffic = {size_ * (1 + 1 / per_node) / p_.switch_efficiency,
                 c_.nodes > 2 ? 2 * size_ : size_};
      hops = local_hop + 2 * depth * network_hop;
    }
    traffic.local_bytes /= protocol.payload;
    traffic.network_bytes /= protocol.payload;
    traffic.latency = microseconds(protocol.base * p_.hop_scale + hops);

    const auto time_on = [&](LinkKind kind, double bytes, Bandwidth rate) {
      const double usable = rate.value * p_.link_efficiency.at(static_cast<std::size_t>(kind));
      return usable > 0 ? bytes / usable : 0;
    };
    const Bandwidth local =
        c_.local == LinkKind::nvlink ? cluster_.nvlink_bandwidth : cluster_.pcie_bandwidth;
    const double sending =
        std::max(c_.per_node > 1 ? time_on(c_.local, traffic.local_bytes, local) : 0,
                 c_.nodes > 1 ? time_on(LinkKind::network, traffic.network_bytes / c_.rails,
                                        cluster_.rail_bandwidth())
                              : 0);
    traffic.estimate = traffic.latency + Seconds(sending);
    // Two nodes' trees cross the network half as often, which NCCL's choice does not allow for.
    if (protocol.algorithm == Algorithm::tree && c_.nodes == 2) traffic.network_bytes /= 2;
    return traffic;
  }

  const NcclParameters& p_;
  const Cluster& cluster_;
  const NcclCommunicator& c_;
  bool reduces_all_;
  double size_;
};

// The group's members on the island of the member at `index`, as indices.
Range neighbours(const Group& group, int index, int island) {
  const int begin = group.rank(index) / island * island;
  return Range{ceil_div(std::max(0, begin - group.first), group.stride),
               ceil_div(begin + island - group.first, group.stride)}
      .within({0, group.size});
}

}  // namespace

void price_ring_or_tree(const NcclParameters& parameters, const Cluster& cluster,
                        const NcclCommunicator& communicator, int rank, CollectiveKind kind,
                        Bytes size, Task& task, Batch& batch) {
  const Group& group = communicator.group;
  task.kind = TaskKind::collective;
  task.group = group;
  task.sms = communicator.nodes > 1 ? kManyNodeChannels : kOneNodeChannels;
  if (communicator.local == LinkKind::pcie) task.sms = communicator.channels;
  if (group.size == 1) return;

  const Traffic traffic = Planner(parameters, cluster, communicator, kind, size).quickest();
  const auto send = [&](Index to, double bytes) {
    const Tick delay = to_ticks(parameters.start + traffic.latency);
    batch.sends.push_back({group.rank(static_cast<int>(to)), rank, Bytes{std::llround(bytes)}, 0,
                           static_cast<std::int32_t>(std::min<Tick>(delay, 2'000'000'000))});
    ++task.sends;
  };
  const int index = group.index_of(rank);
  const Range here = neighbours(group, index, cluster.island_size());
  const Index local = index - here.begin;
  // Each rail's ring leaves the node from one member, spread evenly, and skips that local hop.
  const Index rails = communicator.nodes > 1 ? communicator.rails : 0;
  const bool is_exit = rails > 0 && local * rails % here.size() < rails;
  if (here.size() > 1) {
    const double skipped = is_exit ? 1 / static_cast<double>(rails) : 0;
    send(here.begin + (local + 1) % here.size(), traffic.local_bytes * (1 - skipped));
  }
  if (is_exit) {
    const Range next =
        neighbours(group, static_cast<int>(here.end % group.size), cluster.island_size());
    send(next.begin + local * next.size() / here.size(),
         traffic.network_bytes / static_cast<double>(rails));
  }
  const double passed = kMemoryPasses * traffic.local_bytes / cluster.gpu.memory_bandwidth.value;
  task.memory_share = static_cast<float>(std::min(1.0, passed / traffic.estimate.count()));
}

}  // namespace ringcast
