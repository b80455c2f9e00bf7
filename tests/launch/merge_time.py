"""Prints as CSV the GPU time of one merge of PyTorch's ring, and of a plain copy, by size."""

import torch
from torch.distributed.tensor.experimental._context_parallel._attention import _SDPAMerger

HEADS, DIM = 16, 128
REPEATS = 20


def microseconds(call):
    """In a CUDA graph, so that the host's time does not count."""
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(REPEATS):
            call()
    graph.replay()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1e3 / REPEATS


def row(tokens):
    out = torch.randn(1, tokens, HEADS, DIM, device="cuda").bfloat16().transpose(1, 2)
    lse = torch.randn(1, HEADS, tokens, device="cuda")
    merger = _SDPAMerger(convert_to_f32=True, seq_dim=2)
    merger.step(out, lse, partial=False)
    merge = microseconds(lambda: merger.step(out, lse, partial=False))
    source = out.float()
    target = torch.empty_like(source)
    copy = microseconds(lambda: target.copy_(source))
    return f"{out.numel()},{merge:.1f},{2 * source.nbytes},{copy:.1f}"


if __name__ == "__main__":
    print("elements,merge_us,copy_bytes,copy_us")
    for tokens in (256, 4096, 16384, 65536, 131072):
        print(row(tokens))
