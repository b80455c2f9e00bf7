// One rank's program as primitives, before its memory has addresses.
#pragma once

#include <array>
#include <limits>
#include <string>

#include "runtime/device/primitive.hpp"
#include "sim/kernels/call_plan.hpp"
#include "sim/schedule/schedule.hpp"
#include "sim/strategy/streams.hpp"

namespace ringcast::runtime {

inline constexpr Index kForever = std::numeric_limits<Index>::max();

// What one operation of a schedule became.
struct Instruction {
  Stream stream = 0;
  std::string label;
  std::vector<Primitive> primitives;
  std::vector<int> waits;   // For earlier instructions of the pass.
  std::vector<int> blocks;  // All that it touches.
};

// Lifetimes count operations from the start of the program.
struct Block {
  Bytes size;
  Range life{0, kForever};  // From its Allocate to its Release; empty if no real job has it.
  Range held{0,
             kForever};  // While it needs its place, which is longer if a pass is to be repeated.
};

struct Binding {
  Role role;
  Tensor tensor;
  Index rows;
  Runs tokens;
  int first_head;
};

// Memory with the same contents in every run, such as weights.
struct Constant {
  Address address;
  std::vector<std::byte> bytes;
};

struct Listing {
  std::vector<StreamSpec> streams = attention_streams(true);
  std::array<Seconds, 2> rest{};  // For which the GPU is idle before each timed pass.
  std::array<std::vector<Instruction>, 2> passes;
  Index backward_start = kForever;
  std::vector<Block> blocks;
  std::vector<Binding> bindings;
  std::vector<Constant> constants;
  std::vector<FillNoise> noise;  // What a timing must fill: the inputs, and rehearsed arrivals.

  [[nodiscard]] std::vector<Instruction>& of(Pass pass) {
    return passes.at(static_cast<std::size_t>(pass));
  }
  [[nodiscard]] const std::vector<Instruction>& of(Pass pass) const {
    return passes.at(static_cast<std::size_t>(pass));
  }
  Address add_block(Block block) {
    blocks.push_back(block);
    return {static_cast<int>(blocks.size()) - 1, {}};
  }
  // A block that lasts, full of noise.
  Address add_noise(Bytes size, DataType type = DataType::bf16) {
    const Address address = add_block({size});
    noise.push_back(
        {address, type, size.value / size_of(type), static_cast<std::uint32_t>(address.block)});
    return address;
  }
  // A block that lasts, and is not counted as the job's memory.
  Address add_constant(std::span<const float> values, DataType type);

  [[nodiscard]] std::vector<const FusedAttention*> attention_calls() const;
};

enum class Transfers : std::uint8_t {
  real,
  local,  // Whatever would arrive is copied from a block of noise instead.
};

// Throws an InputError if an operation reaches outside its buffers.
Listing lower(const Schedule& schedule, int rank, Transfers transfers = Transfers::real,
              Index gather_budget = kGatherBudget);

// A collective on these addresses, with sizes as in the schedule's.
Primitive collective_primitive(const Collective& collective, Stream stream, int rank, Address input,
                               Address output);

// The sizes that a transfer writes into this rank's memory, each with its place.
std::vector<Region> arrivals(const Operation& operation, const Section& section);

}  // namespace ringcast::runtime
