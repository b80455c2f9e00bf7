#include "runtime/program/listing.hpp"

#include "runtime/cpu/elements.hpp"

namespace ringcast::runtime {

Address Listing::add_constant(std::span<const float> values, DataType type) {
  std::vector<std::byte> bytes(values.size() * size_of(type));
  store_elements(values, type, bytes.data());
  const Address address = add_block({{std::ssize(bytes)}, {}});
  constants.push_back({address, std::move(bytes)});
  return address;
}

std::vector<const FusedAttention*> Listing::attention_calls() const {
  std::vector<const FusedAttention*> calls;
  for (const std::vector<Instruction>& pass : passes) {
    for (const Instruction& instruction : pass) {
      for (const Primitive& primitive : instruction.primitives) {
        if (const auto* call = std::get_if<FusedAttention>(&primitive)) calls.push_back(call);
      }
    }
  }
  return calls;
}

Primitive collective_primitive(const Collective& collective, Stream stream, int rank, Address input,
                               Address output) {
  const Channel channel{stream, collective.communicator.ranks};
  const int members = channel.group.size;
  const Bytes size = std::min(collective.input.size, collective.output.size);
  if (collective.kind == CollectiveKind::sendrecv) {
    const int self = channel.group.index_of(rank);
    return SendReceive{channel,
                       {{(self + 1) % members, input, size}},
                       {{(self + members - 1) % members, output, size}}};
  }
  if (collective.kind != CollectiveKind::alltoall) {
    return GroupCall{channel, collective.kind, collective.type, input, output, size};
  }
  SendReceive exchange{channel};
  const Bytes block = size / members;
  for (int member = 0; member < members; ++member) {
    exchange.sends.push_back({member, input + block * member, block});
    exchange.receives.push_back({member, output + block * member, block});
  }
  return exchange;
}

std::vector<Region> arrivals(const Operation& operation, const Section& section) {
  std::vector<Region> regions;
  if (const auto* collective = std::get_if<Collective>(&operation.action)) {
    regions.push_back(collective->output);
  } else if (const auto* exchange = std::get_if<Exchange>(&operation.action)) {
    for (const Message& message : section.messages_in(exchange->receives)) {
      regions.push_back(message.region);
    }
  }
  std::erase_if(regions, [](const Region& region) { return region.size.value == 0; });
  return regions;
}

}  // namespace ringcast::runtime
