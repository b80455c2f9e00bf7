// The modules of a block of experts: the router, the tokens' way there and back, and the products.
#include <cmath>

#include "sim/step/modules.hpp"

namespace ringcast {
namespace {

// A router's softmax, top-k and index arithmetic are many small kernels over its fp32 scores.
constexpr int kRouterKernels = 12;

// How many of `places`, which share the experts equally, hold one of a token's experts on average.
double places_reached(const FeedForward& block, Index places) {
  const double elsewhere =
      static_cast<double>(block.experts) * (1 - 1.0 / static_cast<double>(places));
  double missed = 1;
  for (Index pick = 0; pick < block.chosen; ++pick) {
    missed *= std::max(0.0, elsewhere - static_cast<double>(pick)) /
              static_cast<double>(block.experts - pick);
  }
  return static_cast<double>(places) * (1 - missed);
}

}  // namespace

Bytes ModuleWriter::all_to_all_size(const FeedForward& block, Index tokens) const {
  const int ranks = job_.degrees.expert;
  auto copies = static_cast<double>(block.chosen);
  if (training_.dispatch == ExpertDispatch::fused) {
    // Between nodes a token crosses the network once for each node, which is what takes the time.
    const Index nodes = ceil_div(ranks, job_.machine.cluster.island_size());
    copies = places_reached(block, nodes > 1 ? nodes : ranks);
  }
  return {round_up(std::llround(copies * static_cast<double>(2 * tokens * block.inputs)), ranks)};
}

void ModuleWriter::route(const FeedForward& block, Index tokens) {
  const Streaming choosing =
      stream_over(tokens * block.experts, {ElementwiseKind::plain, 16, 16, kRouterKernels});
  Module& module = modules_.emplace_back(Module{.forward = {choosing}, .backward = {choosing}});
  if (!job_.framework().indexes_experts) {
    module.forward.emplace_back(ReadRouting{});
    return;
  }
  // Its scores in fp32, and the indices and weight of each copy.
  module.saved = {tokens * (4 * block.experts + 32 * block.chosen)};
  if (job_.model().has_fp32_router) module.saved += {4 * tokens * block.inputs};
}

void ModuleWriter::index_tokens(Index values, bool to_experts) {
  const bool is_compiled = training_.is_compiled();
  if (to_experts) {
    add(indexing_kernels(is_compiled), values, ModuleKind::other);
    return;
  }
  const int bytes = job_.model().scales_experts_in_fp32 ? 4 : 2;
  add(scaling_kernels(is_compiled, bytes), values, ModuleKind::other);
  // It saves the order of the copies, so a recomputation gets as far as this.
  add(summing_kernels(is_compiled, bytes), values, ModuleKind::other).saved = {8 * rows_};
}

// From the tokens' own order and ranks to the experts', or back.
void ModuleWriter::move_tokens(const FeedForward& block, Index tokens, bool to_experts) {
  const int ranks = job_.degrees.expert;
  const Bytes own{2 * tokens * block.inputs};
  const Bytes copies = own * block.chosen;
  const Streaming permuting{ElementwiseKind::routing, copies, copies, 2};
  Instructions outward{permuting};
  Instructions inward{Streaming{ElementwiseKind::routing, copies, own, 2}};
  Bytes scratch = copies * 2;
  if (job_.framework().indexes_experts) {
    index_tokens(tokens * block.chosen * block.inputs, to_experts);
    if (ranks == 1 && tensor_ == 1) return;
    outward = inward = {};
    scratch = {};
  }
  Instructions crossing;
  if (ranks > 1) {
    post_and_await({Peers::expert, CollectiveKind::alltoall, all_to_all_size(block, tokens)},
                   crossing);
    outward.insert(outward.end(), crossing.begin(), crossing.end());
    inward.insert(inward.begin(), crossing.begin(), crossing.end());
  }
  if (ranks > 1 && ranks < block.experts && training_.dispatch == ExpertDispatch::nccl) {
    // The rows arrive by sender, and are sorted again by expert.
    outward.emplace_back(permuting);
    inward.insert(inward.begin(), permuting);
  }
  if (tensor_ > 1 && ranks == 1) {
    if (sequence_parallel_) {
      outward.insert(outward.begin(), {gather(block.inputs, false), Await{Peers::tensor}});
    }
    post_and_await(sum(block.inputs), inward);
  } else if (tensor_ > 1 && !sequence_parallel_) {
    post_and_await(gather(block.inputs, false), inward);
  }
  modules_.push_back({.forward = to_experts ? outward : inward,
                      .backward = to_experts ? inward : outward,
                      .forward_scratch = scratch,
                      .backward_scratch = scratch});
}

void ModuleWriter::experts(const FeedForward& block) {
  const Degrees& degrees = job_.degrees;
  // Spread experts take whole matrices, and get tokens from every rank alike, whatever its pack.
  const bool is_spread = degrees.expert > 1;
  const Job& main = job_.main();
  const Index tokens =
      is_spread ? ceil_div(main.mask.tokens * main.shape.batch, degrees.group_gpus()) : rows_;
  const Index width = is_spread ? block.width : split(block.width);
  const auto local = static_cast<int>(block.experts / degrees.expert);
  const Index each = ceil_div(tokens * block.chosen, local);

  route(block, tokens);
  move_tokens(block, tokens, true);
  local_linear({each, block.inputs, width * (block.gated ? 2 : 1), local}, true);
  const bool has_loose_kernels = job_.model().has_biased_experts && !training_.is_compiled();
  FusibleKernels activation = activation_of(block);
  if (has_loose_kernels) activation = with_clamps(activation, training_.fuses(Fusible::activation));
  if (job_.framework().indexes_experts)
    activation = with_masks(activation, training_.is_compiled(), block.gated);
  add(activation, each * local * width, ModuleKind::expert_activation);
  local_linear({each, width, block.inputs, local}, true);
  if (has_loose_kernels)
    add(expert_bias_kernels(job_.framework().groups_experts ? 1 : local),
        each * local * block.inputs, ModuleKind::other);
  move_tokens(block, tokens, false);
}

}  // namespace ringcast
