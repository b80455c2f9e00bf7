"""Prints as CSV how fast the copies that libraries make with PyTorch are, against a plain one."""

import torch
from merge_time import microseconds

HEADS, DIM, RANKS = 64, 128, 8


def copies(tokens):
    """Each of these reads and writes one whole tensor."""
    source = torch.randn(tokens, HEADS, DIM, device="cuda").bfloat16()
    target = torch.empty_like(source)
    rows = torch.arange(tokens, device="cuda")
    everywhere = rows[:, None, None].expand(-1, HEADS, DIM)
    chunks = torch.arange(2 * RANKS, device="cuda").flip(0)
    return {
        "plain": lambda: target.copy_(source),
        "transpose": lambda: source.view(tokens, RANKS, -1, DIM).movedim(1, 0).contiguous(),
        "index_select": lambda: source.view(2 * RANKS, -1, HEADS, DIM).index_select(0, chunks),
        "cat": lambda: torch.cat(source.chunk(2)),
        "gather": lambda: source.gather(0, everywhere),
        "scatter": lambda: target.scatter_(0, everywhere, source),
    }


if __name__ == "__main__":
    print("copy,tokens,time_us,efficiency")
    for tokens in (4096, 8192, 32768):
        times = {name: microseconds(call) for name, call in copies(tokens).items()}
        for name, time in times.items():
            print(f"{name},{tokens},{time:.1f},{times['plain'] / time:.3f}")
