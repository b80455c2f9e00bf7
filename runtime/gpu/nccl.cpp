#include "runtime/gpu/nccl.hpp"

#include <cstdlib>
#include <cstring>

namespace ringcast::runtime {
namespace {

ncclDataType_t nccl_type(DataType type) {
  return type == DataType::bf16 ? ncclBfloat16 : type == DataType::fp16 ? ncclFloat16 : ncclFloat32;
}

}  // namespace

NcclChannels::NcclChannels(const World& world, bool share_gpu) : world_(world) {
  if (!share_gpu) return;
  // NCCL refuses two ranks on one GPU of a host, so each poses as a host, and they meet on
  // loopback.
  setenv("NCCL_HOSTID", fmt::format("ringcast-{}", world.rank()).c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
}

void NcclChannels::connect(Channel channel, const Peers& peers, cudaStream_t stream) {
  if (!communicators_.contains(channel)) {
    const World members = world_.part(channel.group);
    ncclUniqueId id{};
    if (members.rank() == 0) check_call(ncclGetUniqueId(&id), "ncclGetUniqueId");
    std::memcpy(id.internal, members.gather({id.internal, sizeof id}).front().data(), sizeof id);
    communicators_[channel] = create<ncclComm_t>(
        "ncclCommInitRank",
        [&](ncclComm_t* made) {
          return ncclCommInitRank(made, members.size(), id, members.rank());
        },
        ncclCommDestroy);
  }
  // NCCL connects two ranks at their first message, and blocks the host until both are there. In a
  // schedule, they may get there in different orders.
  constexpr Bytes kGreeting{16};
  const std::shared_ptr<std::byte> memory = allocate_on_gpu(kGreeting * (channel.group.size + 1));
  SendReceive greeting{channel};
  for (const int member : peers.sends) greeting.sends.push_back({member, {0, {}}, kGreeting});
  for (const int member : peers.receives) {
    greeting.receives.push_back({member, {0, kGreeting * (member + 1)}, kGreeting});
  }
  bind(greeting, Addresses({memory.get()}))(stream);
  check_call(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
}

GpuLaunch NcclChannels::bind(const SendReceive& exchange, const Addresses& at) const {
  return [this, exchange, &at](cudaStream_t stream) {
    ncclComm_t members = communicators_.at(exchange.channel).get();
    check_call(ncclGroupStart(), "ncclGroupStart");
    for (const auto& [member, address, size] : exchange.sends) {
      check_call(ncclSend(at(address), size.value, ncclInt8, member, members, stream), "ncclSend");
    }
    for (const auto& [member, address, size] : exchange.receives) {
      check_call(ncclRecv(at(address), size.value, ncclInt8, member, members, stream), "ncclRecv");
    }
    check_call(ncclGroupEnd(), "ncclGroupEnd");
  };
}

GpuLaunch NcclChannels::bind(const GroupCall& call, const Addresses& at) const {
  return [this, call, input = at(call.input), output = at(call.output)](cudaStream_t stream) {
    ncclComm_t members = communicators_.at(call.channel).get();
    const std::size_t count = call.block.value / size_of(call.type);
    const ncclDataType_t type = nccl_type(call.type);
    if (call.kind == CollectiveKind::all_gather) {
      check_call(ncclAllGather(input, output, count, type, members, stream), "ncclAllGather");
    } else if (call.kind == CollectiveKind::reduce_scatter) {
      check_call(ncclReduceScatter(input, output, count, type, ncclSum, members, stream),
                 "ncclReduceScatter");
    } else {
      check_call(ncclAllReduce(input, output, count, type, ncclSum, members, stream),
                 "ncclAllReduce");
    }
  };
}

void NcclChannels::check_health() const {
  for (const auto& [channel, members] : communicators_) {
    ncclResult_t health = ncclSuccess;
    check_call(ncclCommGetAsyncError(members.get(), &health), "ncclCommGetAsyncError");
    if (health != ncclInProgress) check_call(health, "NCCL");
  }
}

}  // namespace ringcast::runtime
