"""Passes the Megatron settings of many plans through Megatron's own checks, on the CPU.

    megatron_arguments.py RINGCAST

Needs megatron-core 0.21 or later, whose wheel holds megatron.training. Each plan's flags go through
parse_args, validate_args and TransformerConfig. Only the GPU's generation and TransformerEngine's
version are stood in for.
"""

import contextlib
import io
import json
import os
import subprocess
import sys
from unittest import mock

from megatron.core import utils
from megatron.training import argument_utils, arguments
from packaging.version import Version

JOBS = [
    "--model llama3-8b --gpus 32 --tokens 512K",
    "--model llama3-8b --gpus 16 --tokens 100004 --tensor-parallel 8",
    "--model llama3-8b --gpus 8 --tokens 64K --tensor-parallel 8",
    "--model llama3-8b --gpus 24 --tokens 100000 --batch 2 --kernel fa3",
    "--model llama3-8b --gpus 16 --documents 16K,48K,64K,1000",
    "--model llama3-70b --gpus 32 --documents 100K,156K --tensor-parallel 4",
    "--model llama3-8b --gpus 8 --documents 16K,48K --cluster dgx-a100",
    "--model llama3-8b --gpus 16 --tokens 256K --cluster dgx-b200 --kernel fa4",
    "--model llama3-8b --gpus 16 --tokens 128K --window 4096 --implementation-version 2.8",
    "--model qwen2.5-14b --gpus 16 --tokens 128K --recompute none",
]
# Each spoils the settings of a plan, to show that the checks are live.
MISTAKES = [
    "--seq-length 1001",
    "--hierarchical-context-parallel-sizes 3 5",
    "--flash-attention-version 5",
    "--dynamic-context-parallel --max-seqlen-per-dp-cp-rank 2 --calculate-per-token-loss",
    "--attention-cp-layout contiguous --dynamic-context-parallel --calculate-per-token-loss"
    " --max-seqlen-per-dp-cp-rank 1000000",
]


def plans_of(ringcast, job):
    command = [
        ringcast,
        "plan",
        "--json",
        "--exhaustive",
        "--implementation=megatron",
        *job.split(),
    ]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["plans"]


def model_flags(keys):
    return (
        f"--num-layers {keys['layers']} --hidden-size {keys['heads'] * keys['head_dim']} "
        f"--num-attention-heads {keys['heads']} --group-query-attention "
        f"--num-query-groups {keys['kv_heads']} --position-embedding-type rope "
        f"--max-position-embeddings {2 * keys['tokens']} --bf16 --mock-data --train-iters 1 "
        "--tokenizer-type NullTokenizer --vocab-size 1024 --no-rope-fusion"
    ).split()


def objection(plan, more=""):
    """What Megatron says against the plan's settings, or None."""
    keys, launch = plan["scenario"], plan["launch"]
    flags = model_flags(keys) + " ".join([*launch["settings"], more]).split()
    environment = dict(variable.split("=") for variable in launch["environment"])
    environment["WORLD_SIZE"] = str(keys["gpus"])
    generation = {"dgx-a100": 8, "dgx-h100": 9, "dgx-b200": 10}[keys["cluster"]]
    with (
        mock.patch.object(sys, "argv", ["pretrain_gpt.py", *flags]),
        mock.patch.dict(os.environ, environment, clear=True),
        mock.patch.object(arguments, "get_device_arch_version", lambda: generation),
        mock.patch.object(utils, "get_te_version", lambda: Version(launch["least_version"])),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as errors,
    ):
        try:
            args = arguments.validate_args(arguments.parse_args())
            argument_utils.core_transformer_config_from_args(args)
        except (AssertionError, ValueError) as error:
            return repr(error)
        except SystemExit:
            return errors.getvalue().splitlines()[-1]
    return None


def main(ringcast):
    plans = [plan for job in JOBS for plan in plans_of(ringcast, job)]
    distinct = {str(plan["launch"]["settings"]): plan for plan in plans}
    refused = {flags: why for flags, plan in distinct.items() if (why := objection(plan))}
    missed = [mistake for mistake in MISTAKES if not objection(plans[0], mistake)]
    for flags, why in refused.items():
        print(f"refused: {flags}\n  {why}")
    for mistake in missed:
        print(f"not caught: {mistake}")
    print(
        f"{len(distinct) - len(refused)} of {len(distinct)} settings accepted; "
        f"{len(MISTAKES) - len(missed)} of {len(MISTAKES)} mistakes caught"
    )
    return 1 if refused or missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
