"""Applies a plan's launch settings in each library, as the user who reads them would.

An adapter takes a plan and a task. It runs the settings as they were printed, and then calls
`task(tokens, attend)`: `tokens` are those that the library gave this rank, and `attend(q, k, v)` is
the library's attention on them. Tensors are [batch, tokens, heads, dim].
"""

import importlib.util
import sys
import types
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

DEVICE = "cuda"


def apply(plan, **names):
    exec("\n".join(plan["launch"]["settings"]), names)
    return names


def position_ids(plan):
    lengths = str(plan["documents"] or plan["scenario"]["tokens"]).split(",")
    return torch.cat([torch.arange(int(length), device=DEVICE) for length in lengths])[None]


def all_tokens(plan):
    return torch.arange(plan["scenario"]["tokens"], device=DEVICE)


def contiguous_tokens(plan):
    return all_tokens(plan).chunk(dist.get_world_size())[dist.get_rank()]


def is_causal(plan):
    return plan["scenario"]["mask"].startswith("causal")


def head_major(attend):
    return lambda *qkv: attend(*(x.transpose(1, 2) for x in qkv)).transpose(1, 2)


def sdpa(causal):
    return head_major(
        lambda q, k, v: scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)
    )


def flash_stand_in(plan, q, k, v, positions):
    """In place of the flash-attn package: PyTorch's own build of it, on each document."""
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        if not plan["documents"]:
            return sdpa(is_causal(plan))(q, k, v)
        starts = (positions[0] == 0).nonzero()[1:, 0].tolist()
        documents = zip(*(x.tensor_split(starts, dim=1) for x in (q, k, v)), strict=True)
        return torch.cat([sdpa(is_causal(plan))(*qkv) for qkv in documents], dim=1)


def pytorch(plan, task):
    if plan["scenario"]["kernel"] == "flex":
        pytorch_flex(plan, task)
        return
    tokens = all_tokens(plan)

    def attend(q, k, v):
        # context_parallel replaces this function while it is active.
        patched = torch.nn.functional.scaled_dot_product_attention
        return patched(q, k, v, is_causal=is_causal(plan), enable_gqa=True)

    apply(
        plan,
        init_device_mesh=init_device_mesh,
        sdpa_kernel=sdpa_kernel,
        SDPBackend=SDPBackend,
        buffers=[tokens],
        seq_dims=[0],
        forward_and_backward=lambda: task(tokens, head_major(attend)),
    )


def pytorch_flex(plan, task):
    from torch.distributed.tensor.parallel import parallelize_module
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    compiled = torch.compile(flex_attention, dynamic=False)

    class Attention(torch.nn.Module):
        def forward(self, q, k, v, block_mask):
            return compiled(q, k, v, block_mask=block_mask, enable_gqa=True)

    tokens = all_tokens(plan)
    first = tokens - position_ids(plan)[0]
    mask = create_block_mask(
        lambda b, h, i, j: (j <= i) & (j >= first[i]), 1, 1, len(tokens), len(tokens), DEVICE
    )
    attention = Attention()
    names = apply(
        plan,
        init_device_mesh=init_device_mesh,
        parallelize_module=parallelize_module,
        attention=attention,
        block_mask=mask,
        buffers=[tokens[None]],
        seq_dims=[1],
    )
    task(names["buffers"][0][0], head_major(lambda *qkv: attention(*qkv, names["block_mask"])))


def tiny_llama(plan):
    from transformers import LlamaConfig, LlamaForCausalLM

    scenario = plan["scenario"]
    config = LlamaConfig(
        vocab_size=8,
        hidden_size=scenario["heads"] * 8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=scenario["heads"],
        num_key_value_heads=scenario["kv_heads"],
        head_dim=scenario["head_dim"],
    )
    return LlamaForCausalLM(config)


def run_alst(plan, task, register):
    """`register(model)` makes ALST wrap the attention function that the model is set to."""
    from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

    def flash(_module, q, k, v, _mask, position_ids, **_):
        return flash_stand_in(plan, *(x.transpose(1, 2) for x in (q, k, v)), position_ids), None

    ALL_ATTENTION_FUNCTIONS["flash_attention_2"] = flash
    name = "sdpa" if plan["scenario"]["kernel"] == "cudnn" else "flash_attention_2"
    model = tiny_llama(plan)
    model.config._attn_implementation = name
    layer = model.model.layers[0].self_attn
    register(model)
    tokens = contiguous_tokens(plan)
    positions = position_ids(plan)[:, tokens]

    def attend(*qkv):
        inputs = (x.transpose(1, 2) for x in qkv)
        out, _ = ALL_ATTENTION_FUNCTIONS[name](layer, *inputs, None, position_ids=positions)
        return out.view(qkv[0].shape)

    task(tokens, attend)


def deepspeed(plan, task):
    from deepspeed import init_distributed
    from deepspeed.runtime.sequence_parallel.ulysses_sp import UlyssesSPAttentionHF
    from deepspeed.sequence.layer import DistributedAttention

    init_distributed()
    if "ALST" in plan["launch"]["framework"]:
        run_alst(
            plan,
            task,
            lambda model: apply(plan, UlyssesSPAttentionHF=UlyssesSPAttentionHF, model=model),
        )
        return
    attention = apply(
        plan,
        DistributedAttention=DistributedAttention,
        local_attention=sdpa(is_causal(plan)),
        group=dist.group.WORLD,
    )["attention"]
    task(contiguous_tokens(plan), lambda q, k, v: attention(q, k, v, 0))


def accelerate(plan, task):
    from accelerate import Accelerator, ParallelismConfig, utils

    names = vars(utils) | {"Accelerator": Accelerator, "ParallelismConfig": ParallelismConfig}
    if plan["scenario"]["strategy"] == "ulysses":

        def register(model):
            config = {"train_micro_batch_size_per_gpu": 1, "zero_optimization": {"stage": 0}}
            apply(
                plan,
                **names,
                deepspeed_plugin=utils.DeepSpeedPlugin(hf_ds_config=config),
                model=model,
                optimizer=torch.optim.AdamW(model.parameters()),
                loader=torch.utils.data.DataLoader([{"input_ids": all_tokens(plan).cpu()}] * 8),
            )

        run_alst(plan, task, register)
        return

    class Attention(torch.nn.Module):
        def forward(self, q, k, v, attention_mask, is_causal=False):
            patched = torch.nn.functional.scaled_dot_product_attention
            return patched(q, k, v, attention_mask, is_causal=is_causal, enable_gqa=True)

    model = torch.nn.Linear(8, 8)
    model.self_attn = Attention()
    tokens = all_tokens(plan)
    # This mask allows every pair, so a causal result shows that Accelerate replaced it.
    mask = torch.ones(1, 1, dtype=torch.bool, device=DEVICE)
    attend = head_major(lambda *qkv: model.self_attn(*qkv, attention_mask=mask))
    apply(
        plan,
        **names,
        sdpa_kernel=sdpa_kernel,
        SDPBackend=SDPBackend,
        model=model,
        optimizer=torch.optim.AdamW(model.parameters()),
        buffers=[tokens],
        seq_dims=[0],
        forward_and_backward=lambda: task(tokens, attend),
    )


def verl(plan, task):
    import hydra

    # These packages' __init__ files import the trainer and Ray, which attention does not use.
    root = Path(importlib.util.find_spec("verl").origin).parent
    for name in ("verl", "verl.utils", "verl.models", "verl.models.transformers"):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(root.parent.joinpath(*name.split(".")))]
    from verl.models.transformers import monkey_patch
    from verl.utils.ulysses import set_ulysses_sequence_parallel_group

    with hydra.initialize_config_dir(str(root / "trainer" / "config"), version_base=None):
        config = hydra.compose("ppo_trainer", plan["launch"]["settings"]).actor_rollout_ref
    group, _ = dist.new_subgroups(config.actor.fsdp_config.ulysses_sequence_parallel_size)
    set_ulysses_sequence_parallel_group(group)
    monkey_patch._flash_attention_forward = lambda q, k, v, *_, position_ids: flash_stand_in(
        plan, q, k, v, position_ids
    )
    tokens = contiguous_tokens(plan)
    positions = position_ids(plan)[:, tokens]
    forward = monkey_patch._ulysses_flash_attention_forward
    task(tokens, lambda *qkv: forward(*qkv, None, len(tokens), position_ids=positions))


def diffusers(plan, task):
    from diffusers import ContextParallelConfig, WanTransformer3DModel
    from diffusers.models.attention_dispatch import dispatch_attention_fn

    transformer = WanTransformer3DModel(num_attention_heads=4, ffn_dim=8, text_dim=8, num_layers=1)
    apply(plan, transformer=transformer, ContextParallelConfig=ContextParallelConfig)
    processor = transformer.blocks[0].attn1.processor
    settings = {
        "backend": processor._attention_backend,
        "parallel_config": processor._parallel_config,
    }
    task(contiguous_tokens(plan), lambda *qkv: dispatch_attention_fn(*qkv, **settings))


def xdit(plan, task):
    from xfuser import xFuserArgs
    from xfuser.config import FlexibleArgumentParser
    from xfuser.core.distributed import init_distributed_environment, runtime_state
    from xfuser.model_executor.layers.usp import USP

    init_distributed_environment()
    flags = " ".join(["--model unused", *plan["launch"]["settings"]]).split()
    parsed = xFuserArgs.add_cli_args(FlexibleArgumentParser()).parse_args(flags)
    config, _ = xFuserArgs.from_cli_args(parsed).create_config()
    # A pipeline makes a subclass of this from the same config.
    runtime_state._RUNTIME = runtime_state.RuntimeState(config)
    task(contiguous_tokens(plan), head_major(USP))


def yunchang(plan, task):
    """For host times only, with PyTorch's FlashAttention, which yunchang runs only forward."""
    import yunchang
    from yunchang.globals import PROCESS_GROUP
    from yunchang.kernels import AttnType

    setup, constructor, *_ = plan["launch"]["settings"]
    names = vars(yunchang) | {
        "PROCESS_GROUP": PROCESS_GROUP,
        "AttnType": types.SimpleNamespace(FA=AttnType.TORCH_FLASH),
        "rank": dist.get_rank(),
        "world_size": dist.get_world_size(),
    }
    exec(setup, names)
    plan["launches"].pop("backward")
    task(contiguous_tokens(plan), eval(constructor, names))
