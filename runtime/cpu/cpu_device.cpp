#include "runtime/cpu/cpu_device.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <map>

#include "runtime/cpu/cpu_kernels.hpp"
#include "runtime/cpu/elements.hpp"
#include "sim/support/random.hpp"

namespace ringcast::runtime {
namespace {

// Called until it says that it has finished.
using Poll = std::function<bool()>;

class Queues {
 public:
  explicit Queues(std::uint64_t seed) : random_(seed) {}

  void push(Stream stream, Poll task) { queues_.at(stream).push_back(std::move(task)); }

  // Lets each stream run as far ahead as it can. False if none could move.
  bool advance() {
    bool moved = false;
    const auto first = random_.between(0, kStreams - 1);
    for (int turn = 0; turn < kStreams; ++turn) {
      std::deque<Poll>& queue = queues_.at((first + turn) % kStreams);
      for (; !queue.empty() && queue.front()(); moved = true) queue.pop_front();
    }
    return moved;
  }

 private:
  std::array<std::deque<Poll>, kStreams> queues_;
  Random random_;
};

class CpuEvent final : public Event {
 public:
  explicit CpuEvent(Queues& queues) : queues_(queues) {}

  void record(Stream stream) override {
    time_ = std::make_shared<Time>();
    queues_.push(stream, [time = time_] { return (*time = Clock::now()).has_value(); });
  }
  void hold(Stream stream) override {
    queues_.push(stream, [time = time_] { return time->has_value(); });
  }
  bool reached() override {
    while (!*time_ && queues_.advance()) {
    }
    return time_->has_value();
  }
  [[nodiscard]] Seconds since(const Event& earlier) const override {
    return time_->value() - dynamic_cast<const CpuEvent&>(earlier).time_->value();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Time = std::optional<Clock::time_point>;

  Queues& queues_;
  std::shared_ptr<Time> time_ = std::make_shared<Time>(Clock::now());
};

// Posts its requests once its stream reaches it.
Poll transfer(std::function<void(std::vector<MPI_Request>&)> post) {
  return [post = std::move(post), requests = std::optional<std::vector<MPI_Request>>()]() mutable {
    if (!requests) post(requests.emplace());
    int done = 0;
    check_mpi(MPI_Testall(static_cast<int>(requests->size()), requests->data(), &done,
                          MPI_STATUSES_IGNORE),
              "MPI_Testall");
    return done != 0;
  };
}

int mpi_count(Bytes size) {
  if (size.value > std::numeric_limits<int>::max()) {
    throw std::runtime_error("the CPU back end sends at most 2 GiB in a message");
  }
  return static_cast<int>(size.value);
}

// MPI cannot add 16-bit floats, so every member's block is fetched and added here.
void add_blocks(std::span<const std::byte> blocks, Bytes block, DataType type, std::byte* to) {
  std::vector<float> sum(block.value / size_of(type));
  std::vector<float> part(sum.size());
  for (; !blocks.empty(); blocks = blocks.subspan(block.value)) {
    load_elements(blocks.data(), type, part);
    std::transform(sum.begin(), sum.end(), part.begin(), sum.begin(), std::plus{});
  }
  store_elements(sum, type, to);
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const World& world)
      : world_(world),
        queues_(world.rank()),
        hardware_{
            .name = "CPU",
            .sms = 1,
            .memory = {sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / world.node().size()}} {}

  [[nodiscard]] const Hardware& hardware() const override { return hardware_; }

  std::shared_ptr<std::byte> allocate(Bytes size) override {
    // Linux would grant it, and kill the process when it is touched.
    if (size > hardware_.memory) {
      throw Refusal(Refusal::Kind::out_of_memory,
                    fmt::format("needs {}, but a rank's share of this machine is {}",
                                describe(size), describe(hardware_.memory)));
    }
    const auto bytes = std::make_shared<std::vector<std::byte>>(size.value + 1);
    return {bytes, bytes->data()};
  }
  void write(std::byte* to, std::span<const std::byte> from) override {
    std::copy(from.begin(), from.end(), to);
  }
  void read(std::span<std::byte> to, const std::byte* from) override {
    std::copy_n(from, to.size(), to.begin());
  }
  void poison(std::byte* memory, Bytes size) override { std::memset(memory, 0xff, size.value); }

  void use_streams(std::span<const StreamSpec> /*take_turns_at_random*/) override {}
  void prepare(std::span<const FusedAttention* const> /*calls*/) override {}
  Bytes workspace(const FusedAttention& /*call*/) override { return {}; }
  void connect(Channel channel, const Peers& /*peers*/) override {
    if (!channels_.contains(channel)) channels_.emplace(channel, world_.part(channel.group));
  }

  Launch bind(const Primitive& primitive, const Addresses& at) override {
    return [this, primitive, &at](Stream stream) {
      std::visit([&](const auto& kind) { push(stream, kind, at); }, primitive);
    };
  }
  std::unique_ptr<Event> event(bool /*timed*/) override {
    return std::make_unique<CpuEvent>(queues_);
  }

 private:
  template <class Kind>
  void push(Stream stream, const Kind& kernel, const Addresses& at) {
    queues_.push(stream, [kernel, &at] {
      run_on_cpu(kernel, at);
      return true;
    });
  }

  void push(Stream stream, const SendReceive& exchange, const Addresses& at) {
    MPI_Comm members = channels_.at(exchange.channel).communicator();
    queues_.push(stream, transfer([exchange, &at, members](std::vector<MPI_Request>& requests) {
                   for (const auto& [member, address, size] : exchange.receives) {
                     check_mpi(MPI_Irecv(at(address), mpi_count(size), MPI_BYTE, member, 0, members,
                                         &requests.emplace_back()),
                               "MPI_Irecv");
                   }
                   // Synchronous, since NCCL too holds a sender until its receiver is there.
                   for (const auto& [member, address, size] : exchange.sends) {
                     check_mpi(MPI_Issend(at(address), mpi_count(size), MPI_BYTE, member, 0,
                                          members, &requests.emplace_back()),
                               "MPI_Issend");
                   }
                 }));
  }

  void push(Stream stream, const GroupCall& call, const Addresses& at) {
    MPI_Comm members = channels_.at(call.channel).communicator();
    const auto blocks =
        std::make_shared<std::vector<std::byte>>(call.block.value * call.channel.group.size);
    queues_.push(stream, transfer([call, &at, members, blocks](std::vector<MPI_Request>& requests) {
                   const bool scatters = call.kind == CollectiveKind::reduce_scatter;
                   const int count = mpi_count(call.block);
                   check_mpi((scatters ? MPI_Ialltoall : MPI_Iallgather)(
                                 at(call.input), count, MPI_BYTE, blocks->data(), count, MPI_BYTE,
                                 members, &requests.emplace_back()),
                             name_of(call.kind));
                 }));
    queues_.push(stream, [this, call, &at, blocks] {
      if (call.kind == CollectiveKind::all_gather) {
        write(at(call.output), *blocks);
      } else {
        add_blocks(*blocks, call.block, call.type, at(call.output));
      }
      return true;
    });
  }

  World world_;
  Queues queues_;
  Hardware hardware_;
  std::map<Channel, World> channels_;
};

}  // namespace

std::unique_ptr<Device> open_cpu(const World& world) { return std::make_unique<CpuDevice>(world); }

}  // namespace ringcast::runtime
