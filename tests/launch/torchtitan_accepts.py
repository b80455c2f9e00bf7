"""Gives the plans for torchtitan to its own configuration checks. Needs no GPU.

    torchtitan_accepts.py plans.json

For torchtitan 0.3, collect the plans with implementation_version=0.3.
"""

import json
import sys
from pathlib import Path


def parse_flags(settings):
    from torchtitan.config import ConfigManager

    flags = " ".join(["--module llama3 --config llama3_8b", *settings]).split()
    config = ConfigManager().parse_args(flags)
    config.model_spec.model.update_from_config(config=config)
    return config


def run_recipe(settings):
    from torchtitan.config import transform
    from torchtitan.distributed import context_parallel
    from torchtitan.models.common import attention
    from torchtitan.models.common.attention import cp_attention
    from torchtitan_recipes.models.llama3 import build_model_config, llama3_8b

    names = {"recipe": llama3_8b, "flavor": "8B", "build_model_config": build_model_config}
    for module in (transform, context_parallel, attention, cp_attention):
        names |= vars(module)
    exec("\n".join(settings), names)
    names["config"].__post_init__()  # As its loader does.
    return names["config"]


def main():
    plans = [plan for plan in json.loads(Path(sys.argv[1]).read_text()) if plan["task"] == "accept"]
    for plan in plans:
        settings = plan["launch"]["settings"]
        config = (parse_flags if settings[0].startswith("--") else run_recipe)(settings)
        degrees = config.parallelism
        gpus = degrees.tensor_parallel_degree * degrees.context_parallel_degree
        if gpus != plan["scenario"]["gpus"]:
            sys.exit(f"{plan['name']}: torchtitan would use {gpus} GPUs")
        print(f"ok  {plan['name']}  balancer {degrees.context_parallel_load_balancer!r}")


if __name__ == "__main__":
    main()
