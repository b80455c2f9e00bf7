#pragma once

#include <map>

#include "runtime/gpu/attention.hpp"
#include "runtime/launch/world.hpp"

namespace ringcast::runtime {

// One NCCL communicator for each channel, kept for the life of the process.
class NcclChannels {
 public:
  NcclChannels(const World& world, bool share_gpu);

  void connect(Channel channel, const Peers& peers, cudaStream_t stream);
  [[nodiscard]] GpuLaunch bind(const SendReceive& exchange, const Addresses& at) const;
  [[nodiscard]] GpuLaunch bind(const GroupCall& call, const Addresses& at) const;

  // Throws if the network has failed under a transfer that is running.
  void check_health() const;

 private:
  World world_;
  std::map<Channel, Owned<ncclComm_t>> communicators_;
};

}  // namespace ringcast::runtime
