"""CPU time and peak memory of whole processes."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

BIN = Path(__file__).resolve().parents[2] / "build/bin"
REPEAT_BELOW_SECONDS = 6.0


@dataclass(order=True)
class Timing:
    seconds: float
    mebibytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.mebibytes:.0f} MiB"


def run_once(command: list[str]) -> Timing:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(command)}")
    return Timing(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def run(command: list[str]) -> Timing:
    """The median of three runs, or one run if it is long."""
    first = run_once(command)
    if first.seconds > REPEAT_BELOW_SECONDS:
        return first
    return sorted([first, run_once(command), run_once(command)])[1]
