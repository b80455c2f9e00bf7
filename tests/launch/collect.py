"""Asks ringcast for launch settings, and prints them as JSON for the other scripts here.

    collect.py RINGCAST [KEY=VALUE...] > plans.json
    collect.py RINGCAST --jobs FRAMEWORK [--drawn N] [KEY=VALUE...] > jobs.json

The first form plans the attention layers of cases.txt. The second takes the framework's whole jobs
from whole_jobs.txt, and draws N more at random. The keys are added to every case, so
framework=FILE tries an edited copy of the framework's file.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "traces"))
from schedules import Schedule

ROOT = Path(__file__).parents[2]
SPLIT_KEYS = ("strategy", "ulysses", "layout", "placement", "kernel")
# The shipped recipes of torchtitan have all of these.
MODELS = ["llama3-8b", "qwen3-0.6b", "qwen3-30b-a3b"]
# A drawn job gives each of these keys one time in three.
OPTIONS = {
    "sharding": ["none", "optimizer", "gradients", "full"],
    "recompute": ["none", "selective", "dense"],
    "precision": ["fp8"],
    "gradient_dtype": ["fp32", "bf16"],
    "compile": ["true"],
    "overlap": ["none", "data,tensor", "data,expert", "data,tensor,expert"],
    "offload": ["optimizer", "checkpoints", "checkpoints,optimizer"],
    "loss_chunks": [2, 8],
    "expert_dispatch": ["fused"],
    "strategy": ["ring", "ulysses", "allgather", "usp", "hybrid"],
    "documents": ["1K,3K"],
}


def keys_of(words):
    return dict(word.split("=") for word in words)


def lines_of(name):
    """The words of each line of a file beside this one, but for comments."""
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return [line.split() for line in lines if line and not line.startswith("#")]


def config_of(model):
    """A model is a preset's name, or the text of a config.json."""
    preset = ROOT / f"sim/model/presets/{model}.json"
    return json.loads(model if model.startswith("{") else preset.read_text())


def ask(ringcast, command, keys, errors=None):
    """The key `scenario` names a file in scenarios/."""
    flags = [
        ROOT / "scenarios" / value if key == "scenario" else f"--{key.replace('_', '-')}={value}"
        for key, value in keys.items()
    ]
    printed = subprocess.check_output([ringcast, command, "--json", *flags], stderr=errors)
    return json.loads(printed)


def plan_of(ringcast, task, keys):
    best = ask(ringcast, "plan", keys)["plans"][0]
    plan = {"task": task, "scenario": best["scenario"], "launch": best["launch"]}
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        split = {key: best["scenario"][key] for key in SPLIT_KEYS}
        ask(ringcast, "predict", keys | split | {"schedule_out": file.name})
        schedule = Schedule(file.name)
    ranks = range(len(schedule.ranks))
    phases = list(schedule.ranks[0])
    return plan | {
        "documents": keys.get("documents"),
        "tokens": [schedule.input_tokens(rank) for rank in ranks],
        "launches": {name: [schedule.launches(rank, name) for rank in ranks] for name in phases},
        "peak_memory_bytes": {name: best[name]["peak_memory_bytes"] for name in phases},
    }


def attention_plans(ringcast, extra):
    defaults = {}
    for task, *words in lines_of("cases.txt"):
        if task == "default":
            defaults = keys_of(words)
        else:
            plan = plan_of(ringcast, task, defaults | keys_of(words) | extra)
            yield plan | {"name": " ".join(words)}


def job_of(keys, result):
    return {
        "name": " ".join(f"{key}={value}" for key, value in keys.items()),
        "scenario": result["scenario"],
        "launch": result["launch"],
        "gradient_dtype": result["step"]["gradient_dtype"],
        "micro_batches": result["step"]["micro_batches"],
        "stage_layers": [stage["layers"] for stage in result["step"]["stages"]],
    }


def listed_jobs(ringcast, framework, extra):
    for frameworks, command, *words in lines_of("whole_jobs.txt"):
        if framework not in frameworks.split(","):
            continue
        keys = keys_of(words) | {"framework": framework} | extra
        if command == "plan":
            yield from (job_of(keys, plan) for plan in ask(ringcast, "plan", keys)["plans"])
        else:
            yield job_of(keys, ask(ringcast, "predict", keys | {"launch": "true"}))


def draw_keys(draw, framework):
    def degree(offered=True):
        return draw.choice([1, 2, 2, 4]) if offered else 1

    model = draw.choice(MODELS)
    is_large = framework in ("megatron", "torchtitan")
    tensor, context, data, stages = degree(is_large), degree(), degree(), degree(is_large)
    batch = draw.choice([1, 1, 2])
    keys = {
        "model": model,
        "tokens": "4K",
        "gpus": tensor * context * data * stages,
        "tensor_parallel": tensor,
        "context_parallel": context,
        "pipeline_parallel": stages,
        "virtual_pipeline": draw.randint(1, 5) if stages > 1 else 1,
        "expert_parallel": degree(is_large and "a3b" in model),
        "batch": batch,
        "global_batch": batch * data * stages * draw.randint(1, 2),
    }
    return keys | {key: draw.choice(each) for key, each in OPTIONS.items() if draw.random() < 1 / 3}


def drawn_jobs(ringcast, framework, extra, count):
    """Only those that ringcast takes, and says can be launched."""
    draw = random.Random(1)
    jobs = []
    for _ in range(200 * count):
        keys = draw_keys(draw, framework) | {"framework": framework} | extra
        try:
            result = ask(ringcast, "predict", keys | {"launch": "true"}, subprocess.DEVNULL)
        except subprocess.CalledProcessError:
            continue
        if not result["launch"]["lacks"]:
            jobs.append(job_of(keys, result))
        if len(jobs) == count:
            break
    if len(jobs) < count:
        sys.exit(f"only {len(jobs)} of the drawn jobs can be launched")
    return jobs


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ringcast")
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--jobs", choices=["megatron", "torchtitan", "deepspeed"])
    parser.add_argument("--drawn", type=int, default=100, metavar="N")
    args = parser.parse_intermixed_args()
    extra = keys_of(args.keys)
    if args.jobs:
        plans = list(listed_jobs(args.ringcast, args.jobs, extra))
        plans += drawn_jobs(args.ringcast, args.jobs, extra, args.drawn)
    else:
        plans = list(attention_plans(args.ringcast, extra))
    print(json.dumps(plans))


if __name__ == "__main__":
    main()
