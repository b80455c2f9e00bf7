"""Runs the printed `transformers` settings on one GPU, for jobs around the limit of its memory.

    transformers_jobs.py collect RINGCAST CLUSTER > jobs.json
    torchrun --nproc-per-node 1 transformers_jobs.py run jobs.json > rows.csv

Each job in transformers_jobs.txt runs five steps with random weights, and the last two count.
A row without a time ran out of memory.
"""

import csv
import json
import os
import sys
import time
from bisect import bisect
from pathlib import Path
from subprocess import PIPE, Popen

from collect import ask, config_of, keys_of, lines_of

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
FIGURES = [
    "time_ms",
    "peak_memory_bytes",
    "info_reserved_bytes",
    "info_outside_bytes",
    "info_retries",
]
WARM_STEPS, TIMED_STEPS = 3, 2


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
            "config": config_of(keys["model"]),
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
        "input_ids": torch.randint(model.config.vocab_size, shape, device=device),
        "position_ids": torch.arange(shape[1], device=device).repeat(shape[0], 1),
        "shift_labels": torch.randint(model.config.vocab_size, shape, device=device),
    }
    return names, [dict(batch) for _ in range(names["gradient_accumulation_steps"])]


def figures_of(job):
    import torch

    names, batches = prepare(job, "cuda")

    def take(steps):
        """The time, and how often the allocator has had to empty its cache."""
        for _ in range(steps):
            names["train_step"](batches)
            torch.cuda.synchronize()
        return time.perf_counter(), torch.cuda.memory_stats()["num_alloc_retries"]

    start, earlier_retries = take(WARM_STEPS)
    torch.cuda.reset_peak_memory_stats()
    end, retries = take(TIMED_STEPS)
    free, total = torch.cuda.mem_get_info()
    return (
        round(1000 * (end - start) / TIMED_STEPS, 1),
        torch.cuda.max_memory_allocated(),
        torch.cuda.max_memory_reserved(),
        total - free - torch.cuda.memory_reserved(),
        retries - earlier_retries,
    )


def measure():
    """Runs the job that arrives on standard input, and prints its figures on the last line."""
    import torch
    import transformers.modeling_utils  # noqa: F401

    job = json.loads(sys.stdin.read() or sys.exit())
    try:
        print(json.dumps(dict(zip(FIGURES, figures_of(job), strict=True))))
    except torch.OutOfMemoryError:
        print("{}")


def run(path):
    jobs = json.loads(Path(path).read_text())
    environment = dict(variable.split("=", 1) for variable in jobs[0]["launch"]["environment"])

    # Each job gets a process, as CUDA and NCCL never give back what an earlier job made them take.
    def start():
        command = [sys.executable, __file__, "measure"]
        return Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=os.environ | environment)

    rows = csv.DictWriter(sys.stdout, [*KEYS, "pass", *FIGURES], lineterminator="\n")
    rows.writeheader()
    following = start()
    for job in jobs:
        process, following = following, start()  # It does its imports meanwhile.
        printed, _ = process.communicate(json.dumps(job))
        if process.returncode != 0:
            sys.exit(f"this job failed, and not for lack of memory: {job['keys']}")
        rows.writerow(job["keys"] | {"pass": "step"} | json.loads(printed.splitlines()[-1]))
        sys.stdout.flush()
    following.communicate()


if __name__ == "__main__":
    {"collect": collect, "run": run, "measure": measure}[sys.argv[1]](*sys.argv[2:])
