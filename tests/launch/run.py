"""Runs plans in the libraries that they are for, on several ranks that share one GPU.

    run.py plans.json FOLDER [--task check] [--side-by-side 4]

Results and traces are written to FOLDER.
"""

import argparse
import fcntl
import json
import multiprocessing
import os
import socket
import sys
import time
import traceback
from multiprocessing.connection import wait
from pathlib import Path

import adapters
import tasks
import torch.distributed as dist


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def run_rank(plan, rank, port, pipe):
    os.environ.update(
        dict(variable.split("=") for variable in plan["launch"]["environment"]),
        RANK=str(rank),
        LOCAL_RANK="0",
        WORLD_SIZE=str(plan["scenario"]["gpus"]),
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(port),
        GLOO_SOCKET_IFNAME="lo",
        # NCCL refuses two ranks on one GPU unless they seem to be on different hosts.
        NCCL_HOSTID=f"rank{rank}",
        NCCL_SOCKET_IFNAME="lo",
        NCCL_IB_DISABLE="1",
    )
    plan["lock"] = (plan["folder"] / "lock").open("w")
    fcntl.flock(plan["lock"], fcntl.LOCK_SH)
    results = []
    try:
        dist.init_process_group("nccl")
        task = getattr(tasks, plan["task"])
        adapter = getattr(adapters, plan["scenario"]["implementation"])
        adapter(plan, lambda tokens, attend: results.append(task(plan, tokens, attend)))
        pipe.send(results[0])
    except Exception:
        pipe.send({"passed": False, "exception": traceback.format_exc()})
    # Another rank may still need this one's transfers. The parent ends them all.
    time.sleep(3600)


class Job:
    """The ranks of one plan."""

    def __init__(self, plan, limit):
        self.plan, self.start, self.limit = plan, time.monotonic(), limit
        self.results, self.waiting, self.processes = {}, {}, []
        port = free_port()
        for rank in range(plan["scenario"]["gpus"]):
            reader, writer = multiprocessing.Pipe(duplex=False)
            self.waiting[reader] = rank
            # Forked, so that PyTorch is imported only once.
            process = multiprocessing.get_context("fork").Process(
                target=run_rank, args=(plan, rank, port, writer)
            )
            process.start()
            writer.close()
            self.processes.append(process)

    def poll(self):
        """Its result, once all ranks have one, one has raised, or time is up."""
        for reader in wait(list(self.waiting), timeout=0.02):
            try:
                result = reader.recv()
            except EOFError:
                result = {"passed": False, "exception": "the process died"}
            self.results[self.waiting.pop(reader)] = result
        seconds = time.monotonic() - self.start
        raised = any("exception" in result for result in self.results.values())
        if self.waiting and not raised and seconds < self.limit:
            return None
        for process in self.processes:
            process.kill()
        ranks = [result for _, result in sorted(self.results.items())]
        passed = not self.waiting and all(result["passed"] for result in ranks)
        return {"name": self.plan["name"], "passed": passed, "seconds": seconds, "ranks": ranks}


def summary(result):
    errors = [error for rank in result["ranks"] for error in rank.get("errors", {}).values()]
    details = [f"worst error {max(errors):.4f}"] if errors else []
    details += {
        rank["exception"].splitlines()[-1] for rank in result["ranks"] if "exception" in rank
    }
    verdict = "ok" if result["passed"] else "FAILED"
    return f"{verdict:6} {result['seconds']:3.0f} s  {result['name']}  {'; '.join(details)}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("plans", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--task", choices=["check", "trace", "host"], default="check")
    parser.add_argument("--only", default="", help="text that a case's line must hold")
    parser.add_argument("--side-by-side", type=int, default=1, help="plans to run at once")
    parser.add_argument("--limit", type=float, default=300, help="seconds for one plan")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    queue = [
        plan | {"folder": args.folder}
        for plan in json.loads(args.plans.read_text())
        if plan["task"] == args.task and args.only in plan["name"]
    ]
    running, results = [], []
    while queue or running:
        if queue and len(running) < args.side_by_side:
            running.append(Job(queue.pop(0), args.limit))
        for job in list(running):
            if (result := job.poll()) is not None:
                running.remove(job)
                results.append(result)
                print(summary(result), flush=True)
                (args.folder / f"{args.task}.json").write_text(json.dumps(results))
    sys.exit(not results or not all(result["passed"] for result in results))


if __name__ == "__main__":
    main()
