"""Asks ringcast to plan each case, and prints the plans as JSON for the other scripts here.

    collect.py RINGCAST [KEY=VALUE...] > plans.json

The keys are added to every case.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "traces"))
from schedules import Schedule

SPLIT_KEYS = ("strategy", "ulysses", "layout", "placement", "kernel")


def keys_of(words):
    return dict(word.split("=") for word in words)


def ask(ringcast, command, keys):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in keys.items()]
    done = subprocess.run([ringcast, command, "--json", *flags], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def plan_of(ringcast, task, keys):
    best = ask(ringcast, "plan", keys)["plans"][0]
    plan = {"task": task, "scenario": best["scenario"], "launch": best["launch"]}
    if task == "accept":
        return plan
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


def main():
    ringcast, *extra = sys.argv[1:]
    plans, defaults = [], {}
    for line in Path(__file__).with_name("cases.txt").read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        task, *words = line.split()
        if task == "default":
            defaults = keys_of(words)
            continue
        keys = keys_of(words + extra)
        plan = plan_of(ringcast, task, keys if "model" in keys else defaults | keys)
        plans.append(plan | {"name": " ".join(words)})
    print(json.dumps(plans))


if __name__ == "__main__":
    main()
