"""Runs the printed `transformers` settings on one GPU, for jobs around the limit of its memory.

    transformers_jobs.py collect RINGCAST CLUSTER > jobs.json
    torchrun --nproc-per-node 1 transformers_jobs.py run jobs.json > rows.csv

Each job in transformers_jobs.txt runs three steps with random weights, and the last is measured.
A row without a time ran out of memory.
"""

import csv
import gc
import json
import os
import sys
import time
from bisect import bisect
from pathlib import Path

from collect import ask, keys_of, lines_of, preset_of

ONE_GPU = {"gpus": 1, "framework": "transformers"}
USUAL = {
    "batch": 1,
    "kernel": "cudnn",
    "sharding": "full",
    "recompute": "full",
    "offload": "none",
    "loss_chunks": 1,
    "compile": "false",
}
LENGTHS = range(32, 2**19, 32)
KEYS = ["cluster", *ONE_GPU, *USUAL, "model", "layers", "tokens", "global_batch"]
FIGURES = ["time_ms", "peak_memory_bytes", "info_reserved_bytes", "info_outside_bytes"]


def predict(ringcast, keys):
    usual = USUAL | {"global_batch": keys.get("batch", 1), "launch": "true"}
    return ask(ringcast, "predict", usual | keys)


def longest_within(ringcast, keys, share):
    def share_needed(tokens):
        result = predict(ringcast, keys | {"tokens": tokens})
        return result["step"]["needed_memory_bytes"] / result["memory_capacity_bytes"]

    return predict(
        ringcast, keys | {"tokens": LENGTHS[bisect(LENGTHS, share, key=share_needed) - 1]}
    )


def jobs_of(ringcast, command, keys):
    if command == "plan":
        results = ask(ringcast, "plan", keys)["plans"][:1]
    elif shares := keys.pop("shares", None):
        results = [longest_within(ringcast, keys, float(share)) for share in shares.split(",")]
    else:
        results = [predict(ringcast, keys)]
    for result in results:
        yield {
            "keys": {key: result["scenario"][key] for key in KEYS},
            "config": preset_of(keys["model"]),
            "launch": result["launch"],
            "step": result["step"],
        }


def collect(ringcast, cluster):
    jobs = []
    for command, *words in lines_of("transformers_jobs.txt"):
        jobs += jobs_of(ringcast, command, ONE_GPU | {"cluster": cluster} | keys_of(words))
    print(json.dumps(jobs))


def prepare(job, device):
    """The names that the job's settings define, and its batches."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    config = job["config"] | {"num_hidden_layers": int(job["keys"]["layers"])}
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(**config), dtype=torch.bfloat16
        )
    names = {"model": model}
    exec("\n".join(job["launch"]["settings"]), names)
    shape = names["per_device_train_batch_size"], names["max_length"]
    batch = {
        "input_ids": torch.randint(config["vocab_size"], shape, device=device),
        "position_ids": torch.arange(shape[1], device=device).repeat(shape[0], 1),
        "shift_labels": torch.randint(config["vocab_size"], shape, device=device),
    }
    return names, [dict(batch) for _ in range(names["gradient_accumulation_steps"])]


def measure(job):
    import torch

    names, batches = prepare(job, "cuda")
    try:
        for _ in range(3):
            torch.cuda.reset_peak_memory_stats()
            start = time.perf_counter()
            names["train_step"](batches)
            torch.cuda.synchronize()
            seconds = time.perf_counter() - start
    except torch.OutOfMemoryError:
        return {}
    finally:
        names["accelerator"].free_memory()
    free, total = torch.cuda.mem_get_info()
    figures = (
        round(1000 * seconds, 1),
        torch.cuda.max_memory_allocated(),
        torch.cuda.max_memory_reserved(),
        total - free - torch.cuda.memory_reserved(),
    )
    return dict(zip(FIGURES, figures, strict=True))


def run(path):
    jobs = json.loads(Path(path).read_text())
    for variable in jobs[0]["launch"]["environment"]:
        os.environ.setdefault(*variable.split("=", 1))
    import torch

    rows = csv.DictWriter(sys.stdout, [*KEYS, "pass", *FIGURES], lineterminator="\n")
    rows.writeheader()
    for job in jobs:
        rows.writerow(job["keys"] | {"pass": "step"} | measure(job))
        sys.stdout.flush()
        # Otherwise the next job would be compiled for any shape, which a job run alone is not.
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()
        if torch.cuda.memory_allocated() > 2**28:
            sys.exit("the last job's memory was not freed; run the rest in a new process")


if __name__ == "__main__":
    {"collect": collect, "run": run}[sys.argv[1]](*sys.argv[2:])
