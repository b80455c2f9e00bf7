#include "sim/planning/launch.hpp"

#include <nlohmann/json.hpp>

#include "sim/planning/candidates.hpp"

namespace ringcast {
namespace {

int context_size(const Split& split) { return split.ulysses * split.ring; }
const char* python_bool(bool value) { return value ? "True" : "False"; }

const char* megatron_comm_type(const Split& split) {
  if (split.strategy == Strategy::allgather) return "all_gather";
  if (split.ring == 1) return "a2a";
  return split.ulysses == 1 ? "p2p" : "a2a+p2p";
}

Launch megatron(const Scenario& scenario, const StepEstimate* step) {
  const Job& job = scenario.job;
  const Split& split = job.split;
  Launch launch{"Megatron-LM with TransformerEngine"};
  const auto flag = [&](std::string_view name, const auto& value) {
    launch.settings.push_back(fmt::format("--{} {}", name, value));
  };
  flag("tensor-model-parallel-size", split.tensor_parallel);
  if (split.tensor_parallel > 1) launch.settings.emplace_back("--sequence-parallel");
  flag("context-parallel-size", context_size(split));
  if (context_size(split) > 1) flag("cp-comm-type", megatron_comm_type(split));
  if (split.ulysses > 1 && split.ring > 1) {
    flag("hierarchical-context-parallel-sizes", fmt::format("{} {}", split.ulysses, split.ring));
    if (split.placement == Placement::context_first) {
      launch.notes.emplace_back(
          "Megatron gives the all-to-all neighbouring ranks; for context_first, build the two "
          "groups yourself and pass them to set_context_parallel_group.");
    }
  }
  flag("seq-length", round_up(job.mask.tokens, Index{2} * context_size(split)));
  flag("micro-batch-size", job.shape.batch);
  flag("attention-backend", job.kernel == Kernel::cudnn ? "fused" : "flash");
  if (step != nullptr && step->training().recompute == Recompute::full && step->training().model) {
    launch.settings.emplace_back(
        "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1");
  }
  if (step != nullptr && context_size(split) > 1) {
    for (const LayerKind& kind : std::span(step->kinds).subspan(1)) {
      const Split& own = kind.prediction.scenario.job.split;
      const std::string_view type = megatron_comm_type(own);
      if (type == megatron_comm_type(split)) continue;
      launch.notes.push_back(fmt::format(
          "--cp-comm-type takes one value a layer: give {} for the {} layers{}.", type,
          name_of(kind.reach),
          type == "a2a+p2p" ? fmt::format(", with sizes {} {}", own.ulysses, own.ring) : ""));
    }
  }
  if (has_documents(job.mask.kind)) {
    launch.notes.push_back(
        fmt::format("Pack in the thd format, with each document padded to a multiple of {}.",
                    2 * context_size(split)));
  }
  if (const Bytes dense{job.mask.tokens * job.mask.tokens}; dense >= mebibytes(1024)) {
    launch.settings.emplace_back("--no-create-attention-mask-in-dataloader");
    launch.notes.push_back(fmt::format(
        "Without the last flag, the data loader builds a dense mask of {}.", describe(dense)));
  }
  if (scenario.machine.cluster.gpu.architecture != Architecture::blackwell) {
    launch.environment.emplace_back("CUDA_DEVICE_MAX_CONNECTIONS=1");
  }
  return launch;
}

Launch yunchang_calls(const Job& job) {
  const Split& split = job.split;
  constexpr auto kRings = name_list("zigzag", "basic", "strip");
  const std::string_view ring = kRings.at(static_cast<std::size_t>(split.layout));
  const std::string kernel = job.kernel == Kernel::fa3 ? "AttnType.FA3" : "AttnType.FA";
  return {"yunchang",
          {fmt::format("set_seq_parallel_pg({}, {}, rank, world_size, use_ulysses_low={})",
                       split.ulysses, split.ring,
                       python_bool(split.placement == Placement::head_first)),
           split.strategy == Strategy::ulysses
               ? fmt::format("UlyssesAttention(PROCESS_GROUP.ULYSSES_PG, attn_type={})", kernel)
               : fmt::format("LongContextAttention(ring_impl_type=\"{}\", attn_type={})", ring,
                             kernel)},
          {"CUDA_DEVICE_MAX_CONNECTIONS=1"},
          {fmt::format("Shard the inputs with EXTRACT_FUNC_DICT[\"{}\"].", ring)}};
}

Launch ring_flash_attn_calls(const Job& job) {
  constexpr auto kRings = name_list("zigzag_ring", "ring", "stripe");
  const bool gathers = job.split.strategy == Strategy::allgather;
  return {"ring-flash-attention",
          {fmt::format("{}_flash_attn{}_func(..., group=<{} ranks>)",
                       gathers ? "llama3" : kRings.at(static_cast<std::size_t>(job.split.layout)),
                       gathers || has_documents(job.mask.kind) ? "_varlen" : "", job.split.ring)},
          {"CUDA_DEVICE_MAX_CONNECTIONS=1"}};
}

Launch internevo_config(const Split& split) {
  return {"InternEvo",
          {fmt::format("tensor=dict(size={}, mode=\"isp\"),", context_size(split)),
           fmt::format("sequence_2D=dict(enable={}, head_size={}, context_size={}, window_size={}, "
                       "device_placement_strategy=dict(head_first={}, interleaved=False)),",
                       python_bool(split.ring > 1), split.ulysses, split.ring, split.inner_ring,
                       python_bool(split.placement == Placement::head_first))},
          {"CUDA_DEVICE_MAX_CONNECTIONS=1"}};
}

Launch magi_config(const Job& job) {
  Launch launch{
      "MagiAttention",
      {fmt::format("chunk_size={}, cp_group=<{} ranks>,", job.split.chunk, job.split.ring),
       fmt::format("dist_attn_config=DistAttnConfig(overlap_config=OverlapConfig(degree={}))",
                   job.split.stages)},
      {"CUDA_DEVICE_MAX_CONNECTIONS=8", "NCCL_CGA_CLUSTER_SIZE=1", "TORCH_NCCL_HIGH_PRIORITY=1"}};
  if (job.implementation == Implementation::magi_native) {
    launch.environment.emplace_back("MAGI_ATTENTION_NATIVE_GRPCOLL=1");
  }
  return launch;
}

Launch own_keys(const Scenario& scenario) {
  const Implementation library = scenario.job.implementation;
  Launch launch{std::string(library_of(library).version)};
  for (const auto& [key, value] : scenario.keys) {
    const auto planned = planned_keys();
    if (key == "gpus" || std::find(planned.begin(), planned.end(), key) != planned.end()) {
      std::string flag = fmt::format("--{} {}", key, value);
      std::replace(flag.begin(), flag.begin() + std::ssize(key) + 2, '_', '-');
      launch.settings.push_back(flag);
    }
  }
  if (library == Implementation::ringcast) {
    launch.framework = "ringcast-run";
    launch.notes.emplace_back(
        "For your own library's plan and flags, give its implementation: transformer-engine "
        "(Megatron), yunchang, internevo, ring-flash-attn or magi.");
  } else {
    launch.notes.emplace_back("The benchmark sets these in its script; they are ringcast's keys.");
  }
  return launch;
}

Launch library_launch(const Scenario& scenario, const StepEstimate* step) {
  const Job& job = scenario.job;
  switch (job.implementation) {
    case Implementation::transformer_engine:
      return megatron(scenario, step);
    case Implementation::yunchang:
      return yunchang_calls(job);
    case Implementation::ring_flash_attn:
      return ring_flash_attn_calls(job);
    case Implementation::internevo:
      return internevo_config(job.split);
    case Implementation::magi:
    case Implementation::magi_native:
      if (job.split.strategy == Strategy::magi) return magi_config(job);
      [[fallthrough]];
    default:
      return own_keys(scenario);
  }
}

}  // namespace

Launch launch_settings(const Scenario& scenario, const StepEstimate* step) {
  Launch launch = library_launch(scenario, step);
  const int stride = scenario.job.split.tensor_parallel;
  if (stride > 1 && scenario.job.implementation != Implementation::transformer_engine) {
    launch.notes.push_back(
        fmt::format("That is one of {0} context groups, whose members are {0} ranks apart: tensor "
                    "parallelism takes neighbouring ranks.",
                    stride));
  }
  return launch;
}

Json to_json(const Launch& launch) {
  return {{"framework", launch.framework},
          {"settings", launch.settings},
          {"environment", launch.environment},
          {"notes", launch.notes}};
}

}  // namespace ringcast
