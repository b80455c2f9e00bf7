// What one rank does in a pass over one layer, written without ranks so that it serves them all.
#pragma once

#include <variant>
#include <vector>

#include "sim/schedule/operation.hpp"
#include "sim/step/memory.hpp"

namespace ringcast {

struct Product {
  Matmul matmul;
  // Its size is known only once tokens are routed, so no CUDA graph holds it.
  bool is_routed = false;
};

// Memory-bound kernels, each of which passes over its tensors once.
struct Streaming {
  ElementwiseKind kind;
  Bytes read;
  Bytes written;
  int launches = 1;
  float efficiency = 1;  // Against the usual kernel of its kind.
};

// The group among which a layer's transfer runs.
enum class Peers : std::uint8_t { tensor, expert };

// Starts a collective. The size is as nccl-tests counts it.
struct Post {
  Peers peers;
  CollectiveKind kind;
  Bytes size;
};

// Waits for every collective that was posted among those peers.
struct Await {
  Peers peers;
};

// The GPU idles while the host reads how many tokens each expert has.
struct ReadRouting {};

// Allocates memory, or frees it if the size is negative.
struct Hold {
  MemoryKind kind;
  Bytes size;
};

// Memory that lives only while one kernel runs.
struct Touch {
  MemoryKind kind;
  Bytes size;
};

// What is done with the layer's attention schedule.
enum class Attend : std::uint8_t {
  forward,
  backward,     // Also frees all that both passes left.
  drop,         // Frees all that the forward pass left.
  keep_output,  // Frees all of that but the output and the log-sum-exp.
  restore,      // Allocates again what keep_output freed.
};

using Instruction = std::variant<Product, Streaming, Post, Await, ReadRouting, Hold, Touch, Attend>;
using Instructions = std::vector<Instruction>;

}  // namespace ringcast
