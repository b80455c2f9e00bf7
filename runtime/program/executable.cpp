#include "runtime/program/executable.hpp"

#include <fmt/core.h>

#include <map>
#include <sstream>

#include "runtime/program/placement.hpp"

namespace ringcast::runtime {
namespace {

constexpr std::array kPasses{Pass::forward, Pass::backward};

std::size_t slot(Pass pass) { return static_cast<std::size_t>(pass); }

bool is_transfer(const Primitive& primitive) {
  return std::holds_alternative<SendReceive>(primitive) ||
         std::holds_alternative<GroupCall>(primitive);
}

void add_channel(const Primitive& primitive, std::map<Channel, Peers>& channels) {
  if (const auto* call = std::get_if<GroupCall>(&primitive)) channels[call->channel];
  if (const auto* exchange = std::get_if<SendReceive>(&primitive)) {
    Peers& peers = channels[exchange->channel];
    for (const Parcel& parcel : exchange->sends) peers.sends.insert(parcel.member);
    for (const Parcel& parcel : exchange->receives) peers.receives.insert(parcel.member);
  }
}

}  // namespace

Executable::Executable(const Rig& rig, Listing listing)
    : rig_(rig), listing_(std::move(listing)), joint_(rig.device->event(false)) {
  const World& world = rig_.world;
  world.watchdog().note("building kernels", true);
  rig_.device->use_streams(listing_.streams);
  world.together([&] {
    allocate();
    bind();
  });
  if (world.size() == 1) return;
  connect();
  if (!rig_.device->hardware().is_gpu) return;
  // CUDA loads a kernel at its first launch, and may wait for the whole GPU to do so. Beside a
  // transfer that is waiting for a peer, that is a deadlock.
  for (const Pass pass : kPasses) issue(pass, false, {});
  finish();
  reset_memory();
}

void Executable::reset_memory() {
  rig_.device->poison(memory_.get(), reserved_);
  for (const auto& [address, bytes] : listing_.constants)
    rig_.device->write(pointer(address), bytes);
}

void Executable::allocate() {
  Device& device = *rig_.device;
  const std::vector<const FusedAttention*> calls = listing_.attention_calls();
  device.prepare(calls);
  for (const FusedAttention* call : calls) {
    Bytes& size = listing_.blocks[call->workspace.block].size;
    size = std::max(size, device.workspace(*call));
  }
  const Arena arena = place(listing_.blocks);
  for (const Pass pass : kPasses) order_reuse(listing_.of(pass), listing_.blocks, arena);
  reserved_ = arena.size;
  memory_ = device.allocate(reserved_);
  std::vector<std::byte*> blocks;
  for (const Bytes offset : arena.offsets) blocks.push_back(memory_.get() + offset.value);
  addresses_ = Addresses(std::move(blocks));
  reset_memory();
}

void Executable::bind() {
  Device& device = *rig_.device;
  for (const Pass pass : kPasses) {
    std::vector<Bound>& all = bound_.at(slot(pass));
    for (const Instruction& instruction : listing_.of(pass)) {
      Bound& bound = all.emplace_back();
      for (const Primitive& primitive : instruction.primitives) {
        bound.launches.push_back(device.bind(primitive, addresses_));
        if (!is_transfer(primitive)) continue;
        bound.transfer =
            fmt::format("{} operation {} ({})", name_of(pass), all.size() - 1, instruction.label);
        bound.done = device.event(false);
      }
      for (const int wait : instruction.waits) {
        if (!all[wait].done) all[wait].done = device.event(false);
      }
      if (instruction.stream != 0) side_streams_.at(slot(pass)).insert(instruction.stream);
    }
  }
}

// A member that never uses a channel must still help to create it, so all ranks list them all.
void Executable::connect() {
  const World& world = rig_.world;
  world.watchdog().note("creating communicators", true);
  std::map<Channel, Peers> channels;
  for (const Pass pass : kPasses) {
    for (const Instruction& instruction : listing_.of(pass)) {
      for (const Primitive& primitive : instruction.primitives) add_channel(primitive, channels);
    }
  }
  std::string own;
  for (const auto& [channel, peers] : channels) {
    const Group group = channel.group;
    own += fmt::format("{} {} {} {} ", int{channel.stream}, group.first, group.stride, group.size);
  }
  for (const std::string& text : world.gather(own)) {
    std::istringstream numbers(text);
    Group group;
    for (int stream = 0; numbers >> stream >> group.first >> group.stride >> group.size;) {
      if (group.contains(world.rank())) channels[{static_cast<Stream>(stream), group}];
    }
  }
  for (const auto& [channel, peers] : channels) {
    world.watchdog().note(fmt::format("connecting {} ranks from {} to {}", channel.group.size,
                                      channel.group.first, channel.group.last()));
    rig_.device->connect(channel, peers);
  }
}

Bytes Executable::peak_memory(Pass pass) const {
  const Index turn = listing_.backward_start;
  return runtime::peak_memory(listing_.blocks, {pass == Pass::backward ? turn : 0,
                                                pass == Pass::forward ? turn : kForever});
}

void Executable::fill_with_noise() {
  for (const FillNoise& noise : listing_.noise) rig_.device->bind(noise, addresses_)(0);
  finish();
}

void Executable::issue(Pass pass) { issue(pass, true, {}); }

void Executable::issue(Pass pass, bool with_transfers, const Marker& mark) try {
  latest_ = pass;
  const std::set<Stream>& side_streams = side_streams_.at(slot(pass));
  if (!side_streams.empty()) joint_->record(0);
  for (const Stream stream : side_streams) joint_->hold(stream);
  const std::vector<Bound>& all = bound_.at(slot(pass));
  for (std::size_t index = 0; index < all.size(); ++index) {
    const Instruction& instruction = listing_.of(pass)[index];
    const Bound& bound = all[index];
    for (const int wait : instruction.waits) all[wait].done->hold(instruction.stream);
    if (!bound.transfer.empty()) rig_.world.watchdog().note(bound.transfer);
    if (mark) mark(instruction.stream);
    if (with_transfers || bound.transfer.empty()) {
      for (const Launch& launch : bound.launches) launch(instruction.stream);
    }
    if (mark) mark(instruction.stream);
    if (bound.done) bound.done->record(instruction.stream);
  }
  for (const Stream stream : side_streams) {
    joint_->record(stream);
    joint_->hold(0);
  }
} catch (const std::exception& error) {
  rig_.world.watchdog().fail(error.what());
}

void Executable::finish() try {
  const auto await = [&](Event& event, std::string_view activity) {
    rig_.world.watchdog().note(activity);
    poll_until([&] { return event.reached(); });
  };
  joint_->record(0);
  for (const Bound& bound : bound_.at(slot(latest_))) {
    if (!bound.transfer.empty()) await(*bound.done, bound.transfer);
  }
  await(*joint_, fmt::format("the kernels of the {} pass", name_of(latest_)));
  rig_.world.watchdog().note("waiting for the other ranks");
} catch (const std::exception& error) {
  rig_.world.watchdog().fail(error.what());
}

void Executable::run(Pass pass) {
  issue(pass);
  finish();
}

std::vector<TraceEntry> Executable::trace(Pass pass) {
  const std::vector<Instruction>& instructions = listing_.of(pass);
  std::vector<std::unique_ptr<Event>> marks(2 * instructions.size() + 1);
  for (auto& mark : marks) mark = rig_.device->event(true);
  rig_.world.barrier();
  auto next = marks.begin();
  const Marker mark = [&](Stream stream) { (*next++)->record(stream); };
  mark(0);
  issue(pass, true, mark);
  finish();
  std::vector<TraceEntry> entries;
  std::array<std::uint32_t, kStreams> issued{};
  for (std::size_t i = 0; i < instructions.size(); ++i) {
    const Stream stream = instructions[i].stream;
    const Ticket ticket{stream, ++issued.at(stream)};
    if (instructions[i].primitives.empty()) continue;
    entries.push_back({instructions[i].label, ticket, marks[2 * i + 1]->since(*marks[0]),
                       marks[2 * i + 2]->since(*marks[0])});
  }
  return entries;
}

}  // namespace ringcast::runtime
