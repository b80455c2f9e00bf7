"""Reads the schedules that `ringcast predict --schedule-out` writes."""

import json
from pathlib import Path

# As the simulator counts them: an attention call or a transfer costs the host four launches.
LAUNCHES_IN_A_CALL = 4
CALLS = {"attention", "attention_backward", "exchange", "collective"}
HOST_ONLY = {"allocate", "release", "bind", "wait", "section"}


class Schedule:
    def __init__(self, path):
        self.file = json.loads(Path(path).read_text())
        self.ranks = self.file["ranks"]

    def tokens(self, index):
        """The tokens of a set, in the order of their rows."""
        runs = self.file["tokens"][index]["runs"]
        return [first + i * stride for first, count, stride, _ in runs for i in range(count)]

    def input_tokens(self, rank):
        bind = next(op for op in self.ranks[rank]["forward"] if op.get("role") == "q")
        return self.tokens(self.file["views"][bind["view"]]["tokens"])

    def launches(self, rank, phase):
        return sum(
            op.get("launches", 1) * (LAUNCHES_IN_A_CALL if op["op"] in CALLS else 1)
            for op in self.ranks[rank].get(phase, [])
            if op["op"] not in HOST_ONLY
        )

    def digest(self, rank):
        """The rank's attention calls and transfers, worded as those of a trace are."""
        operations = [op for phase in self.ranks[rank].values() for op in phase]
        return [self._describe(op) for op in operations if op["op"] in CALLS]

    def _describe(self, op):
        if op["op"].startswith("attention"):
            q, k = (self.file["views"][op[name]] for name in "qk")
            queries, keys = self.tokens(op["queries"]), self.tokens(op["keys"])
            masked = self.file["scenario"]["mask"] == "causal" and max(keys) > min(queries)
            shape = (len(queries), len(keys), q["heads"], k["heads"], q["dim"])
            return describe_attention(op["op"] == "attention_backward", *shape, masked)
        members = self.file["communicators"][op["communicator"]]["ranks"][2]
        if op["op"] == "collective":
            return describe_collective(op["kind"], members, op["input"][2], op["output"][2])
        sends, receives = (
            [(message["peer"], message["region"][2]) for message in op.get(key, [])]
            for key in ("sends", "receives")
        )
        kind = "alltoallv" if op.get("all_to_all") else "sendrecv"
        return describe_messages(kind, members, sends, receives)


def describe_attention(backward, queries, keys, heads, kv_heads, dim, causal):
    name = "backward" if backward else "forward"
    mask = "causal" if causal else "full"
    return f"{name} {queries} x {keys} tokens, {heads}:{kv_heads} heads of {dim}, {mask}"


def describe_collective(kind, members, input_bytes, output_bytes):
    return f"{kind} of {members}: {input_bytes} B in, {output_bytes} B out"


def describe_messages(kind, members, sends, receives):
    parts = [f"{size} B to {peer}" for peer, size in sends]
    parts += [f"{size} B from {peer}" for peer, size in receives]
    return f"{kind} of {members}: {', '.join(parts)}"
