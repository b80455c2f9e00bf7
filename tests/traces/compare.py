"""Holds a schedule against PyTorch profiler traces of the same layer.

Every rank must issue the same attention calls and transfers, in the same order and of the same
sizes. Record the traces with record_shapes=True. A digest keeps only those calls, as text.

    compare.py --schedule SCHEDULE.json TRACE_OR_DIGEST...
    compare.py TRACE... > DIGEST.txt
"""

import argparse
import difflib
import gzip
import json
import sys
from pathlib import Path

from schedules import Schedule, describe_attention, describe_collective, describe_messages

ELEMENT_BYTES = {"BFloat16": 2, "Half": 2, "Float": 4, "Long": 8}
COLLECTIVES = {"allgather": "all_gather", "reduce_scatter": "reduce_scatter"}

# Of each operator: whether it is a backward pass, and the places of q and is_causal among its
# arguments. Its tensors are [batch, tokens, heads, dim].
KERNELS = {
    "aten::_flash_attention_forward": (False, 0, 8),
    "aten::_flash_attention_backward": (True, 1, 11),
}


def attention_of(event):
    backward, place, causal = KERNELS[event["name"]]
    (_, queries, heads, dim), (_, keys, kv_heads, _) = event["args"]["Input Dims"][place:][:2]
    is_causal = event["args"]["Concrete Inputs"][causal] == "True"
    return describe_attention(backward, queries, keys, heads, kv_heads, dim, is_causal)


def transfer_of(event):
    args = event["args"]
    name, members, size = args["Collective name"], args["Group size"], ELEMENT_BYTES[args["dtype"]]
    if name != "all_to_allv":
        kind = next((kind for word, kind in COLLECTIVES.items() if word in name), name)
        sizes = (args[key] * size for key in ("In msg nelems", "Out msg nelems"))
        return describe_collective(kind, members, *sizes)
    peers = json.loads(args["Process Group Ranks"])
    sends, receives = (
        [(peer, n * size) for peer, n in zip(peers, json.loads(args[key]), strict=True) if n > 0]
        for key in ("In split size", "Out split size")
    )
    return describe_messages("alltoallv", members, sends, receives)


def read_trace(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        trace = json.load(file)
    operators = [event for event in trace["traceEvents"] if event.get("cat") == "cpu_op"]
    lines = []
    for event in sorted(operators, key=lambda event: event["ts"]):
        if event["name"] in KERNELS:
            lines.append(attention_of(event))
        elif event["args"].get("Collective name", "wait") != "wait":
            lines.append(transfer_of(event))
    return [f"rank {trace['distributedInfo']['rank']}: {line}" for line in lines]


def read_lines(path):
    if path.suffix != ".txt":
        return read_trace(path)
    return [line for line in path.read_text().splitlines() if not line.startswith("#")]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--schedule", type=Schedule)
    parser.add_argument("traces", nargs="+", type=Path, help="in the order of their ranks")
    args = parser.parse_args()
    recorded = [line for path in args.traces for line in read_lines(path)]
    if args.schedule is None:
        print(*recorded, sep="\n")
        return
    ranks = range(len(args.schedule.ranks))
    simulated = [f"rank {rank}: {line}" for rank in ranks for line in args.schedule.digest(rank)]
    if simulated != recorded:
        sys.exit(
            "\n".join(difflib.unified_diff(recorded, simulated, "trace", "schedule", lineterm=""))
        )
    print(f"all {len(recorded)} attention calls and transfers of {len(ranks)} ranks agree")


if __name__ == "__main__":
    main()
