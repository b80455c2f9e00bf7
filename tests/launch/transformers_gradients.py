"""Runs the printed `transformers` settings on a CPU, with a tiny model, and checks their gradients.

    torchrun --nproc-per-node 1 transformers_gradients.py jobs.json

jobs.json comes from transformers_jobs.py. The answer is that of the plain model in fp32.
"""

import json
import re
import sys
from pathlib import Path
from unittest import mock

import accelerate
import torch
from transformers import AutoModelForCausalLM
from transformers_jobs import prepare

TINY = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 200, "pad_token_id": None}
# Every expert is chosen, as rounding to 16 bits would otherwise change the choice.
TINY_EXPERTS = dict.fromkeys(
    ["num_experts", "num_local_experts", "n_routed_experts", "num_experts_per_tok"], 4
)
ON_A_CPU = {
    '"cuda"': '"cpu"',
    "CUDNN_ATTENTION": "FLASH_ATTENTION",
    r"CPUOffloadPolicy\(\)": "CPUOffloadPolicy(pin_memory=False)",
    r"max_length = \d+": "max_length = 24",
}


class ShardingAccelerator(accelerate.Accelerator):
    """Accelerate turns FSDP on only for GPUs."""

    def __init__(self, fsdp_plugin):
        super().__init__(cpu=True)
        self.state.distributed_type = accelerate.DistributedType.FSDP
        self.state.fsdp_plugin = fsdp_plugin


def worst_error(job):
    for pattern, text in ON_A_CPU.items():
        job["launch"]["settings"] = [re.sub(pattern, text, x) for x in job["launch"]["settings"]]
    job["config"] |= TINY | TINY_EXPERTS
    if "kv_lora_rank" in job["config"]:
        job["config"]["v_head_dim"] = 192  # A CPU's FlashAttention needs the queries' size.
    else:
        job["config"] |= {"head_dim": 16, "num_attention_heads": 4, "num_key_value_heads": 2}
    job["keys"]["layers"] = 2
    with mock.patch.object(accelerate, "Accelerator", ShardingAccelerator):
        names, batches = prepare(job, "cpu")
    model = names["model"]
    plain = AutoModelForCausalLM.from_config(model.config, dtype=torch.float32)
    plain.load_state_dict({key: value.full_tensor() for key, value in model.state_dict().items()})
    plain(**batches[0], labels=batches[0]["input_ids"]).loss.backward()
    with mock.patch.object(names["optimizer"], "zero_grad"):
        names["train_step"](batches)
    return max(
        float((model.get_parameter(name).grad.full_tensor() - b.grad).norm() / b.grad.norm())
        for name, b in plain.named_parameters()
        # Softmax almost ignores the keys' bias, so its gradient is mostly rounding.
        if not name.endswith("k_proj.bias")
    )


def main():
    torch.distributed.init_process_group("gloo")
    torch.manual_seed(1)
    jobs = json.loads(Path(sys.argv[1]).read_text())
    kinds = {str(job["keys"] | {"tokens": 0}): job for job in jobs}
    errors = [worst_error(job) for job in kinds.values()]
    print(f"{len(errors)} kinds of job; errors:", *(f"{error:.1%}" for error in errors))
    return 0 if max(errors) < 0.03 else 1


if __name__ == "__main__":
    sys.exit(main())
