// A program's memory is one allocation, laid out before it starts, so a timing holds no allocator.
#pragma once

#include "runtime/program/listing.hpp"

namespace ringcast::runtime {

struct Arena {
  std::vector<Bytes> offsets;  // Of each block.
  Bytes size;
};

// Blocks that are held at the same time never overlap. The largest choose first.
Arena place(std::span<const Block> blocks);

// Makes every use of a block wait for the earlier users of its memory on other streams, and drops
// the waits that others imply.
void order_reuse(std::vector<Instruction>& pass, std::span<const Block> blocks, const Arena& arena);

// The most that is allocated at once between two operations, as a caching allocator reports it.
Bytes peak_memory(std::span<const Block> blocks, Range during);

}  // namespace ringcast::runtime
