// The habits of the software that runs a step, as its file in libraries/frameworks gives them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "sim/strategy/library.hpp"
#include "sim/support/names.hpp"
#include "sim/support/units.hpp"
#include "sim/workload/kernels.hpp"

namespace ringcast {

enum class Recompute : std::uint8_t {
  none,
  dense,      // All but attention, whose output is kept.
  full,       // The whole layer, from its input.
  selective,  // What the framework's `selective` habit says.
};
constexpr auto names_of(Recompute /*tag*/) {
  return name_list("none", "dense", "full", "selective");
}

// What is divided among the replicas. Each level includes those before it.
enum class Sharding : std::uint8_t { none, optimizer, gradients, full };
constexpr auto names_of(Sharding /*tag*/) {
  return name_list("none", "optimizer", "gradients", "full");
}

enum class Precision : std::uint8_t { bf16, fp8 };
constexpr auto names_of(Precision /*tag*/) { return name_list("bf16", "fp8"); }

enum class ExpertDispatch : std::uint8_t {
  nccl,   // An all-to-all of one copy of a token for each of its experts.
  fused,  // DeepEP or HybridEP, which send a token once to each place that needs it.
};
constexpr auto names_of(ExpertDispatch /*tag*/) { return name_list("nccl", "fused"); }

enum class Overlap : std::uint8_t { data, tensor, expert };
constexpr auto names_of(Overlap /*tag*/) { return name_list("data", "tensor", "expert"); }

enum class Offload : std::uint8_t { checkpoints, optimizer };
constexpr auto names_of(Offload /*tag*/) { return name_list("checkpoints", "optimizer"); }

// The kinds of parallelism that a framework may lack.
enum class Parallelism : std::uint8_t { tensor, pipeline, expert };
constexpr auto names_of(Parallelism /*tag*/) { return name_list("tensor", "pipeline", "expert"); }

enum class WeightStorage : std::uint8_t {
  resident,  // 16-bit weights stay in memory, beside the optimizer's fp32 copy.
  fsdp2,     // Only fp32 shards stay. They are cast and gathered for each use.
};
constexpr auto names_of(WeightStorage /*tag*/) { return name_list("resident", "fsdp2"); }

// What selective recomputation runs again.
enum class Selective : std::uint8_t {
  cheap_outputs,       // The norms, and the experts' activation function.
  alternate_products,  // Everything but attention and every other matrix product.
};
constexpr auto names_of(Selective /*tag*/) {
  return name_list("cheap_outputs", "alternate_products");
}

// The parts of a layer that can run as one fused kernel, or as several of PyTorch's own.
enum class Fusible : std::uint8_t { norm, rotary, activation, loss };
constexpr auto names_of(Fusible /*tag*/) {
  return name_list("norm", "rotary", "activation", "loss");
}

// What `compile: true` does.
enum class Compilation : std::uint8_t {
  fusion,  // torch.compile fuses every Fusible part.
  graphs,  // CUDA graphs launch the kernels, which takes the host no time.
};
constexpr auto names_of(Compilation /*tag*/) { return name_list("fusion", "graphs"); }

// Something that can be predicted under a framework, but that none of its settings asks for.
struct Lack {
  Condition condition;
  std::string key;  // The scenario key to blame.
  std::string reason;
};

// One value that a scenario key can have, and the framework's arguments that mean it.
struct Reading {
  std::string key;
  std::string text;  // A value, or a product such as "{local_batch_size} * {data_parallel}".
  // Each argument must have one of the words.
  std::vector<std::pair<std::string, std::vector<std::string>>> when;
};

struct Framework {
  std::string name;          // A shipped framework's, or the path of a user's file.
  std::string profile_name;  // Under which a profile holds its costs.
  std::string title;
  std::string implementation;  // Its usual attention library.

  // What can be predicted under it. The first of each list is its default.
  bool trains = true;
  std::set<Parallelism> parallelism;
  std::vector<Sharding> shardings;
  std::vector<DataType> gradient_types;
  std::set<Recompute> recomputes;
  std::set<Precision> precisions;
  std::set<ExpertDispatch> dispatches;
  std::set<Overlap> overlaps;
  std::set<Offload> offloads;
  // The part of that which cannot be launched. A planner asks `lacks_of` (sim/step/step_facts.hpp),
  // and chooses no job of which it returns anything.
  std::vector<Lack> lacks;

  std::vector<LaunchTemplate> launch;  // The first whose condition holds is used.
  std::vector<Reading> readings;       // The way back, from its settings to a scenario's keys.

  WeightStorage weights = WeightStorage::resident;
  Selective selective = Selective::cheap_outputs;
  Compilation compilation = Compilation::fusion;
  std::set<Fusible> fused;
  bool splits_vocabulary = false;       // Its fused loss is Megatron's, which works in fp32.
  bool fuses_projections = false;       // Q, K and V are one product, and so are gate and up.
  bool sequence_parallel = false;       // Between products, tensor-parallel ranks split the tokens.
  bool regathers_inputs = false;        // It keeps only its own tokens of a product's input.
  bool accumulates_in_product = false;  // A weight's gradient is added to its sum as it is made.
  bool stops_recompute_early = false;   // A layer's last product is not run again.
  bool shards_ends_together = false;  // The embedding and the logits' weights are gathered as one.
  // Heads come before tokens, so it transposes an output that was merged.
  bool heads_first = false;
  // A compiled layer is one function to its checkpoint, which then cannot stop early.
  bool checkpoints_compiled_layers = false;
  bool waits_for_sums = false;  // Each backward pass ends only when its gradients are summed.
  bool waits_for_checkpoints = false;  // An offloaded one is copied on the compute stream.
  // In a chunked loss, gradients overwrite the hidden states and, if it is compiled, the logits.
  bool chunks_loss_in_place = false;
  bool groups_experts = false;  // One launch multiplies all of a rank's experts.
  // Tokens reach the experts by PyTorch's indexing and masks, and the host never reads the routing.
  bool indexes_experts = false;
  bool stalls_when_full = false;  // Its allocator may slow a step that nearly fills the memory.
  bool clips_gradients = false;
  bool offloads_gradients = false;  // An offloaded optimizer takes their shards along.
  Index bucket = 0;                 // The fewest parameters whose gradients are summed in one call.
  double allocator_reserve =
      0;  // Memory that the allocator cannot hand out, as a share of the peak.
};

}  // namespace ringcast
