// How NCCL turns a call into flows. The links then decide how fast they go.
//
// A send runs on `channels` thread blocks, each of which moves only so much:
//   rate <= channels x channel rate,   time = start + latency + bytes / rate
// The number of channels follows NCCL's own rules (src/graph/paths.cc, src/enqueue.cc): it is one
// number for the whole communicator, shrinks as the communicator grows, and widens with the
// message. That is why one pair gets far less than line rate, and rings with it.
//
// A collective runs parallel rings or trees, one through each NIC that its members own, and is one
// flow for each hop. Its latency is a base plus one hop for each step, and its algorithm and
// protocol are the ones that NCCL's tuning model (src/graph/tuning.cc) would pick.
#pragma once

#include <map>
#include <optional>

#include "sim/costs/profile.hpp"
#include "sim/engine/task.hpp"
#include "sim/schedule/operation.hpp"
#include "sim/support/recent.hpp"
#include "sim/topology/cluster.hpp"

namespace ringcast {

// Each byte is read, passes through a staging buffer, and is written.
inline constexpr double kMemoryPasses = 3;

struct NcclParameters {
  std::array<double, 3> link_efficiency;  // By LinkKind.
  std::array<double, 3> channel_rate;     // Bytes a second, by LinkKind.
  double spanning_channel_rate;           // Over NVLink, with the small chunks used across nodes.
  Seconds start;
  Seconds network_start;  // More, for the proxy thread to post a send.
  Seconds peer_start;     // More, for each further peer of a group.
  double ring_efficiency;
  double tree_efficiency;
  double switch_efficiency;
  double hop_scale;  // Real hop latencies over those of the tuning model.
  double network_hop_scale;

  static NcclParameters read(const Profile& profile);
};

// What NCCL finds out about a communicator when it creates it.
struct NcclCommunicator {
  Group group;
  int nodes;     // NVLink domains count as nodes where they are the larger.
  int per_node;  // Members on the fullest one.
  int rails;     // NICs that its members own, on the node with the fewest.
  LinkKind local;
  int channels;  // For sends.
  int channels_per_peer;
};

struct SendChannels {
  int used;
  std::optional<Bytes> doubles_above;  // Unless the send has all that one peer may.
};
SendChannels send_channels(const Cluster& cluster, int minor_version, Group group, Bytes message);

class Nccl {
 public:
  Nccl(const NcclParameters& parameters, const Cluster& cluster, int minor_version)
      : parameters_(parameters), cluster_(cluster), minor_version_(minor_version) {}

  // Each fills in the task, and appends its sends and receives to the batch.
  void price(int rank, const Exchange& exchange, const Section& section, Task& task, Batch& batch);
  [[gnu::noinline]] void price(int rank, const Collective& collective, Task& task, Batch& batch);

  [[nodiscard]] const NcclCommunicator& communicator(Group group);

 private:
  // One step of a ring: K and V, or both as one message, to one peer and from one.
  struct Shift {
    int rank;
    int to;
    int from;
    std::array<Bytes, 4> sizes;  // Of the first and the last send, and the same of the receives.
    Index messages;              // Each way.
    Communicator communicator;
    friend bool operator==(const Shift&, const Shift&) = default;
  };
  struct PricedShift {
    Task task;
    Send send;
    Receive receive;
  };

  static std::optional<Shift> as_shift(int rank, const Exchange& exchange, const Section& section);
  [[gnu::noinline]] void price_messages(int rank, const Exchange& exchange, const Section& section,
                                        Task& task, Batch& batch);
  void add_send(int rank, int peer, Bytes bytes, Bytes message,
                const NcclCommunicator& communicator, Task& task, Batch& batch) const;
  // Both rework the task's sends and receives. `native` lifts the channels' limits.
  void finish_all_to_all(int rank, const NcclCommunicator& communicator, bool native, bool even,
                         Task& task, Batch& batch) const;
  void sum_by_port(int rank, const NcclCommunicator& communicator, bool native, Task& task,
                   Batch& batch) const;
  [[nodiscard]] double rate_limit(LinkKind transport, const NcclCommunicator& communicator,
                                  Bytes message) const;
  void finish_exchange(int rank, int most_sms, Task& task, Batch& batch) const;
  [[nodiscard]] int exit_of(int rank, int peer, const NcclCommunicator& communicator) const;

  NcclParameters parameters_;
  const Cluster& cluster_;
  int minor_version_;
  double channel_efficiency_ = 1;  // Of the call that is being priced.
  std::map<Group, NcclCommunicator> communicators_;
  const NcclCommunicator* latest_ = nullptr;
  Recent<Shift, PricedShift> shifts_;
};

// The flows of one member of an all_gather, reduce_scatter or all_reduce of `size` bytes in all.
void price_ring_or_tree(const NcclParameters& parameters, const Cluster& cluster,
                        const NcclCommunicator& communicator, int rank, CollectiveKind kind,
                        Bytes size, Task& task, Batch& batch);

}  // namespace ringcast
