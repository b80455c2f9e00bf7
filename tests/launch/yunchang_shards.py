"""Runs the lines printed for yunchang on four CPU ranks, and checks where they put the tokens.

    torchrun --nproc-per-node 4 --master-addr 127.0.0.1 yunchang_shards.py RINGCAST

No attention kernel runs. After yunchang's all-to-all, each member of the ring must hold the tokens
that its layout gives it, in order, or causal attention would be wrong.
"""

import itertools
import json
import subprocess
import sys

import torch
import torch.distributed as dist
import yunchang
from yunchang.comm.all_to_all import all_to_all_4D
from yunchang.globals import PROCESS_GROUP

TOKENS = 64


def expected_tokens(layout, member, ring):
    tokens = torch.arange(TOKENS)
    if layout == "striped":
        return tokens[member::ring]
    if layout == "contiguous":
        return tokens.chunk(ring)[member]
    chunks = tokens.chunk(2 * ring)
    return torch.cat([chunks[member], chunks[-1 - member]])


def check(ringcast, ulysses, layout, placement):
    job = f"--heads 4 --gpus 4 --tokens {TOKENS} --strategy usp --ulysses {ulysses}"
    split = f"--layout {layout} --placement {placement} --implementation yunchang"
    printed = subprocess.check_output([ringcast, "plan", "--json", *job.split(), *split.split()])
    groups, layer, shard = json.loads(printed)["plans"][0]["launch"]["settings"]
    names = vars(yunchang) | {
        "AttnType": yunchang.kernels.AttnType,
        "rank": dist.get_rank(),
        "world_size": dist.get_world_size(),
        "x": torch.arange(float(TOKENS)).view(1, -1, 1, 1).repeat(1, 1, 4, 8),
    }
    eval(groups, names)
    eval(layer, names)
    held = all_to_all_4D(eval(shard, names), group=PROCESS_GROUP.ULYSSES_PG)[0, :, 0, 0]
    expected = expected_tokens(layout, dist.get_rank(PROCESS_GROUP.RING_PG), 4 // ulysses)
    assert held.tolist() == expected.tolist(), (ulysses, layout, placement, held)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    layouts = ["zigzag", "contiguous", "striped"]
    cases = list(itertools.product([1, 2, 4], layouts, ["head_first", "context_first"]))
    for case in cases:
        check(sys.argv[1], *case)
    dist.barrier()
    if dist.get_rank() == 0:
        print(f"{len(cases)} splits put every token where its ring expects it")
    dist.destroy_process_group()
