"""Passes the Megatron settings of whole jobs through Megatron's own checks, on the CPU.

    collect.py RINGCAST --jobs megatron > jobs.json
    megatron_arguments.py jobs.json

Needs megatron-core 0.21 or later, whose wheel holds megatron.training. Each job's flags go through
parse_args and validate_args, and into the configurations of the model, the replicas and the
optimizer. The GPU's generation, TransformerEngine's version and the presence of its kernels are
stood in for.
"""

import logging
import os
import shlex
import sys
from unittest import mock

from collect import config_of
from megatron.core import utils
from megatron.core.transformer.enums import LayerType
from megatron.core.transformer.moe import moe_utils
from megatron.core.transformer.transformer_block import get_num_layers_to_build
from megatron.training import argument_utils, arguments
from packaging.version import Version
from verdicts import environment_of, judge

MISTAKES = [
    "--seq-length 1001",
    "--hierarchical-context-parallel-sizes 3 5",
    "--flash-attention-version 5",
    "--dynamic-context-parallel --max-seqlen-per-dp-cp-rank 2 --calculate-per-token-loss",
    "--global-batch-size 64",
    "--pipeline-model-parallel-size 7",
    "--use-megatron-fsdp",
]
GENERATIONS = {"dgx-a100": 8, "dgx-h100": 9, "dgx-h200": 9, "dgx-b200": 10}
PERMUTATIONS = [
    "fused_permute",
    "fused_permute_with_probs",
    "fused_sort_chunks_by_index",
    "fused_sort_chunks_by_index_with_probs",
    "fused_unpermute",
]
FSDP_LEVELS = {"optim_grads": "gradients", "optim_grads_params": "full"}


def model_flags(keys):
    """What the settings leave to the user."""
    preset = config_of(keys["model"])
    flags = (
        f"--hidden-size {preset['hidden_size']} --ffn-hidden-size {preset['intermediate_size']} "
        f"--num-attention-heads {keys['heads']} --kv-channels {keys['head_dim']} "
        f"--group-query-attention --num-query-groups {keys['kv_heads']} "
        "--swiglu --normalization RMSNorm --disable-bias-linear --position-embedding-type rope "
        f"--max-position-embeddings {2 * keys['tokens']} --mock-data --train-iters 1 --lr 1e-4 "
        "--tokenizer-type NullTokenizer --vocab-size 1024 --no-rope-fusion"
    )
    if not preset.get("tie_word_embeddings"):
        flags += " --untie-embeddings-and-output-weights"
    if experts := preset.get("num_experts") or preset.get("num_local_experts"):
        flags += f" --num-experts {experts} --moe-router-topk {preset['num_experts_per_tok']}"
    return flags


def configure(job):
    keys, launch = job["scenario"], job["launch"]
    flags = shlex.split(" ".join([model_flags(keys), *launch["settings"]]))
    generation = GENERATIONS[keys["cluster"]]
    with (
        mock.patch.object(sys, "argv", ["pretrain_gpt.py", *flags]),
        mock.patch.dict(os.environ, environment_of(job), clear=True),
        mock.patch.object(arguments, "get_device_arch_version", lambda: generation),
        mock.patch("torch.cuda.get_device_capability", return_value=(generation, 0)),
        mock.patch.object(utils, "get_te_version", lambda: Version(launch["least_version"])),
        mock.patch.multiple(moe_utils, **dict.fromkeys(PERMUTATIONS, mock.DEFAULT)),
    ):
        args = arguments.validate_args(arguments.parse_args())
        model = argument_utils.core_transformer_config_from_args(args)
        run = argument_utils.pretrain_cfg_container_from_args(args)
    return args, model, run.ddp, run.optimizer


def sharding_of(replicas):
    if replicas.use_megatron_fsdp:
        return FSDP_LEVELS[replicas.data_parallel_sharding_strategy]
    return "optimizer" if replicas.use_distributed_optimizer else "none"


def stage_layers_of(model):
    if cut := model.pipeline_model_parallel_layout:
        return [sum(chunk.count(LayerType.decoder) for chunk in stage) for stage in cut.layout]
    chunks = model.virtual_pipeline_model_parallel_size
    return [
        sum(
            get_num_layers_to_build(model, vp_stage=chunk, pp_rank=stage)
            for chunk in (range(chunks) if chunks else [None])
        )
        for stage in range(model.pipeline_model_parallel_size)
    ]


def meaning_of(job):
    args, model, replicas, optimizer = configure(job)
    return {
        "gpus": args.world_size,
        "tensor_parallel": model.tensor_model_parallel_size,
        "context_parallel": model.context_parallel_size,
        "data_parallel": args.data_parallel_size,
        "expert_parallel": model.expert_model_parallel_size,
        "virtual_pipeline": model.virtual_pipeline_model_parallel_size or 1,
        "stage_layers": stage_layers_of(model),
        "batch": args.micro_batch_size,
        "micro_batches": args.global_batch_size / args.micro_batch_size / args.data_parallel_size,
        "sharding": sharding_of(replicas),
        "recompute": model.recompute_granularity or "none",
        "precision": "fp8" if model.fp8 else "bf16" if model.bf16 else "fp32",
        "gradient_dtype": "fp32" if replicas.grad_reduce_in_fp32 else "bf16",
        "compile": model.cuda_graph_impl != "none",
        "overlaps_data": replicas.overlap_grad_reduce,
        "overlaps_tensor": model.tp_comm_overlap,
        "overlaps_expert": model.overlap_moe_expert_parallel_comm,
        "fuses_dispatch": model.moe_token_dispatcher_type == "flex",
        "offloads_optimizer": optimizer.optimizer_cpu_offload,
    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    sys.exit(judge(sys.argv[1], meaning_of, lambda _: MISTAKES))
