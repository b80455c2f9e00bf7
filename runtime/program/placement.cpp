#include "runtime/program/placement.hpp"

#include <map>
#include <numeric>

namespace ringcast::runtime {
namespace {

constexpr Index kAlignment = 256;

// The latest instruction on each stream, or -1.
using Latest = std::array<int, kStreams>;

Latest none() {
  Latest latest{};
  latest.fill(-1);
  return latest;
}

void raise(Latest& latest, const Latest& other) {
  for (Stream stream = 0; stream < kStreams; ++stream) {
    latest.at(stream) = std::max(latest.at(stream), other.at(stream));
  }
}

Range bytes_of(int block, std::span<const Block> blocks, const Arena& arena) {
  return {arena.offsets[block].value, (arena.offsets[block] + blocks[block].size).value};
}

}  // namespace

Arena place(std::span<const Block> blocks) {
  std::vector<int> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return blocks[a].size > blocks[b].size; });
  Arena arena{std::vector<Bytes>(blocks.size())};
  std::vector<int> placed;  // By offset.
  for (const int block : order) {
    Bytes& offset = arena.offsets[block];
    for (const int other : placed) {
      if (arena.offsets[other] >= offset + blocks[block].size) break;
      if (blocks[other].held.within(blocks[block].held).empty()) continue;
      offset = std::max(offset, {round_up(bytes_of(other, blocks, arena).end, kAlignment)});
    }
    placed.insert(std::partition_point(placed.begin(), placed.end(),
                                       [&](int other) { return arena.offsets[other] <= offset; }),
                  block);
    arena.size = std::max(arena.size, offset + blocks[block].size);
  }
  return arena;
}

void order_reuse(std::vector<Instruction>& pass, std::span<const Block> blocks,
                 const Arena& arena) {
  std::vector<int> used;
  std::vector<Latest> users(blocks.size(), none());
  std::vector<std::optional<Latest>> forerunners(blocks.size());
  std::vector<Latest> finished(pass.size());  // What is sure to be over when each one is.
  std::array<Latest, kStreams> known{};
  known.fill(none());
  for (int index = 0; index < std::ssize(pass); ++index) {
    Instruction& instruction = pass[index];
    Latest needed = none();
    for (const int wait : std::exchange(instruction.waits, {})) {
      needed.at(pass[wait].stream) = std::max(needed.at(pass[wait].stream), wait);
    }
    for (const int block : instruction.blocks) {
      if (!forerunners[block]) {
        forerunners[block] = none();
        for (const int other : used) {
          if (!bytes_of(block, blocks, arena).within(bytes_of(other, blocks, arena)).empty()) {
            raise(*forerunners[block], users[other]);
          }
        }
        used.push_back(block);
      }
      raise(needed, *forerunners[block]);
      users[block].at(instruction.stream) = index;
    }
    Latest& sure = known.at(instruction.stream);
    std::sort(needed.rbegin(), needed.rend());
    for (const int wait : needed) {
      if (wait < 0 || wait <= sure.at(pass[wait].stream)) continue;
      instruction.waits.push_back(wait);
      raise(sure, finished[wait]);
    }
    sure.at(instruction.stream) = index;
    finished[index] = sure;
  }
}

Bytes peak_memory(std::span<const Block> blocks, Range during) {
  std::map<Index, Bytes> changes;
  for (const Block& block : blocks) {
    const Range life = block.life.within(during);
    if (life.empty()) continue;
    changes[life.begin] += block.size;
    changes[life.end] -= block.size;
  }
  Bytes live;
  Bytes peak;
  for (const auto& [time, change] : changes) peak = std::max(peak, live += change);
  return peak;
}

}  // namespace ringcast::runtime
