"""Times ringcast beside SimGrid, as whole processes, for the tables of docs/performance.md."""

import argparse
import re
from pathlib import Path

from timing import BIN, Timing, run, run_once

LLAMA = "--heads 64 --kv-heads 8 --tokens-per-gpu 8K"
PACKED = "--mask causal_document --samples 1"
WIDE_ULYSSES = "predict --heads 1024 --tokens 1M --gpus 1024 --strategy ulysses"

# With how many times each is run beside the peer.
ENGINE = [
    ("ring 512", 7),
    ("ring 1024", 5),
    ("alltoall 512", 3),
    ("alltoall 1024", 1),
    ("skewed 256", 3),
    ("skewed 512", 1),
]
COMMANDS = [
    *(
        f"predict {LLAMA} --gpus 1024 --strategy {strategy} {mask}"
        for strategy in ("ring", "allgather", "usp", "loongtrain", "hybrid", "magi")
        for mask in ("", PACKED)
    ),
    WIDE_ULYSSES,
    f"{WIDE_ULYSSES} {PACKED}",
    f"plan {LLAMA} --gpus 96 --mask causal_document",
    f"plan {LLAMA} --gpus 1024",
    "predict --heads 64 --kv-heads 8 --tokens 16M --gpus 16384",
]


def simulated_ms(timing: Timing) -> float:
    return float(re.findall(r"simulated_ms=(\S+)", timing.output)[0])


def compare_engines(peer: Path) -> None:
    print("| `engine_bench` | SimGrid | ringcast | Faster | Simulated times differ |")
    print("|---|--:|--:|--:|--:|")
    programs = (peer, BIN / "engine_bench")
    for work, repeats in ENGINE:
        # In turn, so that a machine's slow spells fall on both.
        rounds = [[run_once([str(p), *work.split()]) for p in programs] for _ in range(repeats)]
        theirs, ours = (sorted(timings)[repeats // 2] for timings in zip(*rounds, strict=True))
        print(
            f"| `{work}` | {theirs} | {ours} | {theirs.seconds / ours.seconds:.0f}x "
            f"| {abs(simulated_ms(ours) / simulated_ms(theirs) - 1):.4%} |",
            flush=True,
        )
    print(f"| `skewed 1024` | not run | {run([str(programs[1]), 'skewed', '1024'])} | | |")


def time_commands(peer: Path) -> None:
    print("| `ringcast` | CPU time, memory | Over SimGrid's bare ring |\n|---|--:|--:|")
    small = [
        f"predict {LLAMA} --gpus 96 {rest}"
        for rest in ("--strategy usp", "--strategy ring", "--strategy usp --mask causal_document")
    ]
    for ranks, commands in ((96, small), (1024, COMMANDS)):
        ring = run([str(peer), "ring", str(ranks)])
        print(f"| SimGrid, `ring {ranks}` | {ring} | 1 |")
        for command in commands:
            ours = run([str(BIN / "ringcast"), *command.split()])
            label = " ".join(command.replace(LLAMA, "").replace(PACKED, "(one pack)").split())
            print(f"| `{label}` | {ours} | {ours.seconds / ring.seconds:.2g} |", flush=True)


def main() -> None:
    tables = {"engine": compare_engines, "commands": time_commands}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("peer", type=Path, help="a SimGrid program with engine_bench's interface")
    arguments = parser.parse_args()
    tables[arguments.table](arguments.peer)


if __name__ == "__main__":
    main()
