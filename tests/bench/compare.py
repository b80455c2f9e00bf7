"""Times ringcast beside SimGrid, as whole processes, for the tables of docs/performance.md."""

import argparse
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

BIN = Path(__file__).resolve().parents[2] / "build/bin"
LLAMA = "--heads 64 --kv-heads 8 --tokens-per-gpu 8K"
PACKED = "--mask causal_document --samples 1"
QUICK_SECONDS = 1.0

ENGINE = [
    ("ring", 512),
    ("ring", 1024),
    ("alltoall", 512),
    ("alltoall", 1024),
    ("skewed", 256),
    ("skewed", 512),
]
COMMANDS = [
    *(
        f"predict {LLAMA} --gpus 1024 --strategy {strategy} {mask}"
        for strategy in ("usp", "loongtrain", "ring", "allgather", "hybrid", "magi")
        for mask in ("", PACKED)
    ),
    "predict --heads 1024 --tokens 1M --gpus 1024 --strategy ulysses",
    f"plan {LLAMA} --gpus 96 --mask causal_document",
    f"plan {LLAMA} --gpus 1024",
    "predict --heads 64 --kv-heads 8 --tokens 16M --gpus 16384",
]


@dataclass(order=True)
class Timing:
    seconds: float
    mebibytes: float
    output: str

    @property
    def simulated_ms(self) -> float:
        return float(re.findall(r"simulated_ms=(\S+)", self.output)[0])


def run_once(command: list[str]) -> Timing:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(command)}")
    return Timing(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def run(program: Path, arguments: str) -> Timing:
    """The median of three runs, or one run if it is long."""
    command = [str(program), *arguments.split()]
    first = run_once(command)
    if first.seconds > QUICK_SECONDS:
        return first
    return sorted([first, run_once(command), run_once(command)])[1]


def compare_engines(peer: Path) -> None:
    print("| `engine_bench` | SimGrid | ringcast | Faster | Simulated times differ |")
    print("|---|--:|--:|--:|--:|")
    for pattern, ranks in ENGINE:
        theirs = run(peer, f"{pattern} {ranks}")
        ours = run(BIN / "engine_bench", f"{pattern} {ranks}")
        print(
            f"| `{pattern} {ranks}` | {theirs.seconds:.2f} s, {theirs.mebibytes:.0f} MiB "
            f"| {ours.seconds:.3f} s, {ours.mebibytes:.0f} MiB "
            f"| {theirs.seconds / ours.seconds:.0f}x "
            f"| {abs(ours.simulated_ms / theirs.simulated_ms - 1):.4%} |",
            flush=True,
        )


def time_commands(peer: Path) -> None:
    print("| `ringcast` | CPU time | Memory | Over SimGrid's bare ring |\n|---|--:|--:|--:|")
    small = [f"predict {LLAMA} --gpus 96 --strategy {strategy}" for strategy in ("usp", "ring")]
    for ranks, commands in ((96, small), (1024, COMMANDS)):
        ring = run(peer, f"ring {ranks}")
        for command in commands:
            ours = run(BIN / "ringcast", command)
            label = " ".join(command.replace(LLAMA, "").replace(PACKED, "(one pack)").split())
            print(
                f"| `{label}` | {ours.seconds:.3f} s | {ours.mebibytes:.0f} MiB "
                f"| {ours.seconds / ring.seconds:.2f} of {ranks} ranks' {ring.seconds:.2f} s |",
                flush=True,
            )


def main() -> None:
    tables = {"engine": compare_engines, "commands": time_commands}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("peer", type=Path, help="a SimGrid program with engine_bench's interface")
    arguments = parser.parse_args()
    tables[arguments.table](arguments.peer)


if __name__ == "__main__":
    main()
