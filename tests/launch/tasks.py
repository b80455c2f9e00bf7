"""What is done with a library's attention once its adapter has set it up. Each gives a dict."""

import fcntl
import statistics
import time

import torch
import torch.distributed as dist
from adapters import DEVICE, all_tokens, is_causal, position_ids

# Relative, in the 2-norm. Rounding to bf16 gives about 0.003, and a wrong block of keys over 0.1.
TOLERANCE = 0.01
HOST_WARM_UPS = 3
HOST_REPEATS = 15


def whole_inputs(plan):
    """q, k, v and the output's gradient, the same on every rank."""
    scenario = plan["scenario"]
    torch.manual_seed(0)
    return [
        torch.randn(
            1, scenario["tokens"], scenario[heads], scenario["head_dim"], device=DEVICE
        ).bfloat16()
        for heads in ("heads", "kv_heads", "kv_heads", "heads")
    ]


def local_inputs(plan, tokens):
    *qkv, dout = (x[:, tokens] for x in whole_inputs(plan))
    return [x.requires_grad_("backward" in plan["launches"]) for x in qkv], dout


def unsharded(plan):
    """Attention and its gradients from the definition, in fp32."""
    *qkv, dout = (x.float() for x in whole_inputs(plan))
    q, k, v = (x.requires_grad_() for x in qkv)
    group = q.shape[2] // k.shape[2]
    scores = torch.einsum("bihd,bjhd->bhij", q, k.repeat_interleave(group, 2)) / q.shape[3] ** 0.5
    if is_causal(plan):
        behind = all_tokens(plan)[:, None] - all_tokens(plan)
        scores = scores.masked_fill((behind < 0) | (behind > position_ids(plan).T), -torch.inf)
    out = torch.einsum("bhij,bjhd->bihd", scores.softmax(-1), v.repeat_interleave(group, 2))
    return [out, *torch.autograd.grad(out, (q, k, v), dout)]


def check(plan, tokens, attend):
    qkv, dout = local_inputs(plan, tokens)
    results = [attend(*qkv)]
    if "backward" in plan["launches"]:
        results += torch.autograd.grad(results[0], qkv, dout)
    errors = {
        name: ((result.float() - right[:, tokens]).norm() / right[:, tokens].norm()).item()
        for name, result, right in zip(
            ("out", "dq", "dk", "dv"), results, unsharded(plan), strict=False
        )
    }
    same_layout = tokens.tolist() == plan["tokens"][dist.get_rank()]
    passed = same_layout and all(error < TOLERANCE for error in errors.values())
    return {"passed": passed, "same_layout": same_layout, "errors": errors}


def trace(plan, tokens, attend):
    """Writes a profiler trace of one forward and backward pass, and gives their peak memory."""
    qkv, dout = local_inputs(plan, tokens)
    torch.autograd.grad(attend(*qkv), qkv, dout)
    peaks = {}
    with torch.profiler.profile(record_shapes=True) as profile:
        torch.cuda.reset_peak_memory_stats()
        out = attend(*qkv)
        peaks["forward"] = torch.cuda.max_memory_allocated() - dout.nbytes
        torch.cuda.reset_peak_memory_stats()
        torch.autograd.grad(out, qkv, dout)
        peaks["backward"] = torch.cuda.max_memory_allocated()
        torch.cuda.synchronize()
    name = (
        f"{plan['scenario']['strategy']}_{plan['scenario']['kernel']}_rank{dist.get_rank()}.json.gz"
    )
    profile.export_chrome_trace(str(plan["folder"] / name))
    return {"passed": True, "peak_memory_bytes": peaks}


def host(plan, tokens, attend):
    """The median time that the host takes to issue each pass, without waiting for the GPU."""
    qkv, dout = local_inputs(plan, tokens)
    times = {name: [] for name in plan["launches"]}

    def timed(name, call, *arguments):
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = call(*arguments)
        times[name].append(time.perf_counter() - start)
        return result

    def repeat(count):
        for _ in range(count):
            out = timed("forward", attend, *qkv)
            if "backward" in times:
                timed("backward", torch.autograd.grad, out, qkv, dout)
        torch.cuda.synchronize()

    repeat(HOST_WARM_UPS)
    # Every running rank shares this lock, so the plans are timed one at a time, on a quiet machine.
    on_cpu = dist.new_group(backend="gloo")
    fcntl.flock(plan["lock"], fcntl.LOCK_UN)
    if dist.get_rank() == 0:
        fcntl.flock(plan["lock"], fcntl.LOCK_EX)
    dist.barrier(on_cpu)
    repeat(HOST_REPEATS)
    medians = {name: statistics.median(all[HOST_WARM_UPS:]) * 1e6 for name, all in times.items()}
    return {"passed": True, "host_us": medians}
