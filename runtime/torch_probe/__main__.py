"""Times attention kernels that exist only in Python, for `ringcast calibrate`."""

import argparse
import csv
import sys
from pathlib import Path

from .shapes import InputError, Shape, UnsupportedError, read_shapes

KERNELS = ("naive", "sdpa", "cudnn", "fa2", "fa3", "flex", "flashinfer", "vsa", "triton_vsa")


def write_rows(path: Path, rows: list[dict[str, str]]) -> None:
    """In one step, so that an interrupt keeps every finished row."""
    part = path.with_name(path.name + ".part")
    try:
        with part.open("w", newline="", encoding="utf-8") as file:
            columns = list(dict.fromkeys(column for row in rows for column in row))
            writer = csv.DictWriter(file, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def run(shapes: list[Shape], kernels: list[str], output: Path | None) -> bool:
    """Times each kernel, or without an output, checks it. False if any failed."""
    import torch

    from .timing import TOLERANCE, time_passes, worst_error

    if not torch.cuda.is_available():
        raise InputError("PyTorch finds no GPU")
    gpu = torch.cuda.get_device_name()
    if output and (other := next((s.gpu for s in shapes if s.gpu not in gpu), None)):
        raise InputError(f"the shapes are for an {other}, but this is an {gpu}; give its --cluster")
    about = {"source": "torch-probe", "info_gpu": gpu, "info_torch": str(torch.__version__)}
    rows: list[dict[str, str]] = []
    passed = True
    for number, shape in enumerate(shapes, 1):
        for kernel in kernels:
            keys = {**shape.keys, "kernel": kernel, "status": "ok", **about}
            try:
                if output:
                    rows.extend({**keys, **row} for row in time_passes(kernel, shape))
                    result = "timed"
                else:
                    error = worst_error(kernel, shape)
                    passed = passed and error < TOLERANCE
                    result = f"{'ok' if error < TOLERANCE else 'FAILED'}, error {error:.1e}"
            except (torch.OutOfMemoryError, UnsupportedError) as error:
                result = "unsupported" if isinstance(error, UnsupportedError) else "out_of_memory"
                rows.append({**keys, "status": result, "time_ms": ""})
            except RuntimeError as error:
                # Libraries refuse shapes in their own ways. One refusal should not end a sweep.
                reason = str(error).strip().partition("\n")[0]
                passed, result = False, f"FAILED: {reason}"
                rows.append({**keys, "status": "failed", "time_ms": "", "info_reason": reason})
            torch.cuda.empty_cache()
            print(f"[{number}/{len(shapes)}] {kernel} {shape.mask}: {result}", flush=True)
            if output:
                write_rows(output, rows)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="torch_probe", description=__doc__)
    parser.add_argument("shapes", type=Path, help="the output of `ringcast-run shapes`")
    parser.add_argument("--kernel", action="append", choices=KERNELS, required=True)
    goal = parser.add_mutually_exclusive_group(required=True)
    goal.add_argument("-o", "--output", type=Path, help="the measurements to write")
    goal.add_argument("--check", action="store_true", help="compare with fp64 attention instead")
    arguments = parser.parse_args()
    try:
        output = arguments.output
        if output and output.exists() and output.samefile(arguments.shapes):
            raise InputError(f"{output} is the input, and would be lost; name another file")
        return 0 if run(read_shapes(arguments.shapes), arguments.kernel, output) else 1
    except ModuleNotFoundError as error:
        print(f"torch_probe: the Python package {error.name} is not installed", file=sys.stderr)
    except (InputError, OSError) as error:
        print(f"torch_probe: {error}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
