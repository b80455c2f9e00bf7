#include "sim/strategy/implementation.hpp"

#include <array>
#include <functional>

namespace ringcast {
namespace {

using enum Strategy;
using enum LayoutKind;
using enum MaskKind;
using enum Kernel;
using Masks = std::vector<MaskKind>;
using Kernels = std::vector<Kernel>;

// Enough for NCCL's kernel, which starts 5 us after the kernel that it waits for on an H100.
constexpr Seconds kHeadStart = microseconds(4);

Masks masks_where(bool (*holds)(MaskKind)) {
  Masks masks = all_of<MaskKind>();
  std::erase_if(masks, std::not_fn(holds));
  return masks;
}
Masks benchmark_masks() { return {full, causal, full_document, causal_document}; }
Masks regular_masks() { return masks_where(is_regular); }
Masks static_masks() {
  return masks_where([](MaskKind kind) { return !is_block_sparse(kind); });
}

Library own_runtime() {
  Library library{
      "0.1", 29, {.skips_needless = true, .urgent_transfers = true, .head_start = kHeadStart}, {}};
  for (const Strategy strategy : {ring, allgather, usp, loongtrain}) {
    library.offers.push_back(
        {strategy, all_of<LayoutKind>(), all_of<MaskKind>(), all_of<Kernel>(), true});
  }
  library.offers.push_back({ulysses, {}, all_of<MaskKind>(), all_of<Kernel>(), true});
  library.offers.push_back({hybrid, {}, benchmark_masks(), all_of<Kernel>()});
  library.offers.push_back({magi, {}, static_masks(), all_of<Kernel>()});
  for (Offer& offer : library.offers) {
    // A sink is one more term in the last merge of any strategy.
    offer.sink_kernels = offer.kernels;
    offer.runs_indexed = offer.strategy == allgather;
  }
  return library;
}

Library longca_bench() {
  const Kernels kernels{fa3, cudnn};
  Library library{"LongCA-bench 22683e3",
                  26,
                  {.joins_kv = true,
                   .keeps_blocks = true,
                   .compute_streams = 2,
                   .copies_halves = true,
                   .strips_padding = true,
                   .transposes_twice = true,
                   .merges = MergeTime::after_loop,
                   .merge_launches = 6,
                   .merge_kernel = true,
                   .sums_in_fp32 = false,
                   .gradient_route = GradientRoute::reversed,
                   .paired = true,
                   .gathers_visible_keys = true},
                  {{ulysses, {}, benchmark_masks(), kernels, true}}};
  library.benchmark = Benchmark::longca;
  for (const Strategy strategy : {ring, allgather, usp, loongtrain}) {
    library.offers.push_back({strategy, {zigzag}, benchmark_masks(), kernels});
  }
  return library;
}

// MagiAttention's benchmark holds later copies of LongCA-bench's five mechanisms.
Library magi_attention() {
  Library library = longca_bench();
  library.version = "MagiAttention 2c64135";
  library.nccl_minor = 27;
  library.habits.compute_streams = 1;
  library.benchmark = Benchmark::magi;
  library.offers.push_back({hybrid, {}, benchmark_masks(), {fa3, cudnn}});
  library.offers.push_back({magi, {}, static_masks(), {ffa, ffa_fa4}, false, {ffa, ffa_fa4}});
  return library;
}

Library magi_native() {
  Library library = magi_attention();
  library.habits.native_cast = true;
  library.offers = {library.offers.back()};
  return library;
}

// yunchang and InternEvo both adapt this library's ring.
constexpr Habits kRingFlashAttn{.transposes_twice = true,
                                .merge_launches = 3,
                                // The widened part, its difference from the sum, and that scaled.
                                .merge_temporaries = 3,
                                .gradient_wire = GradientWire::fp32,
                                .one_communicator = true,
                                .contiguous_per_document = true};

Library ring_flash_attn() {
  return {"ring-flash-attention 1342b84",
          21,
          kRingFlashAttn,
          {{ring, {zigzag, contiguous, striped}, {causal}, {fa2}},
           {ring, {zigzag, contiguous}, {causal_document}, {fa2}},
           {ring, {contiguous}, {full, full_document}, {fa2}},
           {allgather, {contiguous}, regular_masks(), {fa2}}}};
}

Library yunchang() {
  const Kernels kernels{fa2, fa3};
  const Masks single_sequence = masks_where(is_one_band);
  Library library{
      "yunchang b93c30e", 18, kRingFlashAttn, {{ulysses, {}, single_sequence, kernels}}};
  for (const Strategy strategy : {ring, usp}) {
    library.offers.push_back({strategy, {zigzag, contiguous, striped}, {causal}, kernels});
    library.offers.push_back({strategy, {contiguous}, {full}, kernels});
  }
  return library;
}

Library intern_evo() {
  Library library{
      "InternEvo 3a665e8", 18, kRingFlashAttn, {{ulysses, {}, benchmark_masks(), {fa2}, true}}};
  library.habits.gradient_route = GradientRoute::through_window;
  library.habits.gradient_wire = GradientWire::fp32_in_first_window;
  library.habits.one_communicator = false;
  library.habits.single_ring_is_outer = true;
  library.habits.interleaves_windows = true;
  for (const Strategy strategy : {ring, usp, loongtrain}) {
    library.offers.push_back({strategy, {zigzag}, {causal}, {fa2}, true});
  }
  return library;
}

// LongCA-bench's ring is modelled on this one, so they differ little.
Library transformer_engine() {
  const Kernels kernels{cudnn, fa3, fa2};
  Habits habits = longca_bench().habits;
  habits.strips_padding = false;
  habits.gathers_visible_keys = false;
  habits.merge_launches = 2;
  Library library{"TransformerEngine 2.8",
                  27,
                  habits,
                  {{ulysses, {}, regular_masks(), kernels},
                   {ring, {zigzag}, benchmark_masks(), kernels},
                   {usp, {zigzag}, benchmark_masks(), kernels},
                   {allgather, {zigzag}, masks_where(is_one_band), kernels}}};
  library.offers.front().sink_kernels = {cudnn};
  // These two are the rules of Megatron's own layers.
  library.offers.back().runs_indexed = true;
  library.splits_recurrent_heads = true;
  return library;
}

}  // namespace

const Library& library_of(Implementation implementation) {
  static const std::array kLibraries{own_runtime(), longca_bench(),      magi_attention(),
                                     magi_native(), ring_flash_attn(),   yunchang(),
                                     intern_evo(),  transformer_engine()};
  return kLibraries.at(static_cast<std::size_t>(implementation));
}

Habits habits_of(Implementation implementation, Strategy strategy, Kernel kernel) {
  Habits habits = library_of(implementation).habits;
  // cuDNN takes padded offsets directly.
  if (kernel == cudnn) habits.strips_padding = false;
  // The Llama 3 variant splits the pack, not each document.
  if (strategy == allgather || strategy == ulysses) habits.contiguous_per_document = false;
  if (strategy == loongtrain && habits.gradient_route == GradientRoute::reversed) {
    habits.gradient_route = GradientRoute::through_window;
    habits.keeps_blocks = false;
    if (implementation == Implementation::magi) habits.merges = MergeTime::each_step;
  }
  if (strategy == magi && implementation != Implementation::ringcast) {
    habits = {.urgent_transfers = true,
              .reserved_sms = habits.native_cast ? 0 : 4,
              .native_cast = habits.native_cast,
              .kernel_sums = true};
  }
  return habits;
}

}  // namespace ringcast
