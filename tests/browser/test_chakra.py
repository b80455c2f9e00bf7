"""Chakra traces, decoded by the protobuf library and run by ASTRA-sim's matching rules."""

import io
import json
from collections import Counter

import pytest
from google.protobuf import proto
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

COMPUTE, SEND, RECEIVE, COLLECTIVE = 4, 5, 6, 7


def fields(message):
    found = {}
    for field in UnknownFieldSet(message):
        found.setdefault(field.field_number, []).append(field.data)
    return found


def read_nodes(path):
    stream = io.BytesIO(path.read_bytes())
    assert fields(proto.parse_length_prefixed(Empty, stream)) == {1: [b"0.0.4"]}
    while (message := proto.parse_length_prefixed(Empty, stream)) is not None:
        raw = fields(message)
        node = {
            "id": raw[1][0],
            "type": raw[3][0],
            "needs": raw.get(5, []),
            "us": raw.get(7, [0])[0],
        }
        for attribute in raw[10]:
            (name,), (value,) = fields(Empty.FromString(attribute)).values()
            node[name.decode()] = value
        yield node


def messages(traces, kind):
    keys = ("comm_src", "comm_dst", "comm_tag", "comm_size")
    return Counter(
        tuple(n[key] for key in keys) for trace in traces for n in trace if n["type"] == kind
    )


@pytest.mark.parametrize("strategy", ["ring", "usp --ulysses 2", "magi"])
def test_traces_match_up_and_carry_the_predicted_bytes(ringcast, tmp_path, strategy):
    job = f"predict --gpus 4 --heads 4 --tokens 64K --strategy {strategy} --chakra t --json"
    total = json.loads(ringcast(job))["total"]
    traces = [list(read_nodes(tmp_path / f"t.{rank}.et")) for rank in range(4)]
    groups = json.loads((tmp_path / "t.groups.json").read_text())

    assert messages(traces, SEND) == messages(traces, RECEIVE)
    assert set(messages(traces, SEND).values()) == {1}
    sent = []
    for rank, trace in enumerate(traces):
        assert [node["id"] for node in trace] == list(range(1, len(trace) + 1))
        assert all(0 < need < node["id"] for node in trace for need in node["needs"])
        sent.append(sum(node["comm_size"] for node in trace if node["type"] == SEND))
        for node in trace:
            if node["type"] == COLLECTIVE:
                members = groups[node["pg_name"].decode()]
                assert rank in members
                assert node["comm_type"] == 6
                sent[-1] += node["comm_size"] // len(members) * (len(members) - 1)
    assert max(sent) <= total["sent_bytes_per_gpu"] <= 2 * max(sent)
    if strategy != "magi":  # There, a different rank sends most in each pass.
        assert max(sent) == total["sent_bytes_per_gpu"]
    compute_ms = (
        max(sum(node["us"] for node in trace if node["type"] == COMPUTE) for trace in traces) / 1000
    )
    assert 0.7 * total["time_ms"] < compute_ms < 1.2 * total["time_ms"]


def test_kernels_carry_their_flops_and_bytes(ringcast, tmp_path):
    tokens, heads, dim = 4096, 4, 128
    ringcast(f"predict --gpus 2 --heads {heads} --tokens {tokens} --strategy ulysses --chakra t")
    kernels = [
        node
        for node in read_nodes(tmp_path / "t.0.et")
        if node["type"] == COMPUTE and not node["is_cpu_op"]
    ]
    assert all(node["num_ops"] > 0 and node["tensor_size"] > 0 for node in kernels)
    forward, backward = sorted(kernels, key=lambda node: node["num_ops"])[-2:]
    # A rank has half of the heads. It reads q, k and v, and writes the output and an fp32 sum.
    assert forward["num_ops"] == 4 * (tokens * (tokens + 1) // 2) * (heads // 2) * dim
    assert forward["tensor_size"] == tokens * (heads // 2) * (4 * dim * 2 + 4)
    assert backward["num_ops"] == 2.5 * forward["num_ops"]
