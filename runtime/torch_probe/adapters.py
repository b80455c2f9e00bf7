"""One adapter for each kernel. It prepares the mask, and returns the call to time."""

import importlib
from collections.abc import Callable
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from .masks import block_tables, matrix_of, rule_of
from .shapes import Shape, UnsupportedError

# On q, k and v as [batch][tokens][heads][dim].
Attention = Callable[[Tensor, Tensor, Tensor], Tensor]

REGULAR_MASKS = {
    f"{side}{window}{documents}"
    for side in ("full", "causal")
    for window in ("", "_sliding_window")
    for documents in ("", "_document")
}

# Above this head size only PyTorch's memory-efficient kernel and FlexAttention are fused.
LARGEST_FLASH_HEAD = 256
VSA_BLOCK = 64


def _by_heads(call: Attention) -> Attention:
    return lambda q, k, v: call(*(x.transpose(1, 2) for x in (q, k, v))).transpose(1, 2)


def _require_static(shape: Shape) -> None:
    if shape.blocks:
        raise UnsupportedError("runs no block-sparse mask")


def _flash_mask(shape: Shape) -> tuple[bool, tuple[int, int], Tensor | None]:
    """FlashAttention's arguments: causal, the window, and where the documents start."""
    if shape.mask not in REGULAR_MASKS:
        raise UnsupportedError("runs only the full, causal, sliding-window and document masks")
    causal = shape.mask.startswith("causal")
    window = (-1, -1)
    if "window" in shape.mask:
        window = (shape["window"], 0 if causal else shape["window"])
    if not shape.mask.endswith("document"):
        return causal, window, None
    starts = list(accumulate(shape.documents * shape["batch"], initial=0))
    return causal, window, torch.tensor(starts, dtype=torch.int32, device="cuda")


def _packed(call: Attention) -> Attention:
    return lambda q, k, v: call(*(x.flatten(0, 1) for x in (q, k, v))).unflatten(0, q.shape[:2])


def _with_repeated_kv(shape: Shape, call: Attention) -> Attention:
    """For a kernel that needs a KV head for each query head. Heads are the second axis."""
    group = shape["heads"] // shape["kv_heads"]
    if group == 1:
        return call
    return lambda q, k, v: call(q, k.repeat_interleave(group, 1), v.repeat_interleave(group, 1))


def plain_attention(shape: Shape) -> Attention:
    hidden = ~matrix_of(shape)

    def call(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = (q * q.shape[-1] ** -0.5) @ k.mT
        return scores.masked_fill_(hidden, -torch.inf).softmax(-1) @ v

    return _by_heads(_with_repeated_kv(shape, call))


def naive(shape: Shape) -> Attention:
    _require_static(shape)
    return plain_attention(shape)


def sdpa(shape: Shape) -> Attention:
    _require_static(shape)
    causal = shape.mask == "causal" and shape["tokens"] == shape["kv_tokens"]
    mask = None if causal or shape.mask == "full" else matrix_of(shape)

    def call(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, mask, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1]
        )

    # The memory-efficient kernel takes no grouped heads, and PyTorch would run unfused instead.
    wide = shape["head_dim"] > LARGEST_FLASH_HEAD
    return _by_heads(_with_repeated_kv(shape, call) if wide else call)


def cudnn(shape: Shape) -> Attention:
    """cuDNN as PyTorch calls it. `ringcast-run bench` times it on every mask."""
    if shape.mask != "full" and (shape.mask != "causal" or shape["tokens"] != shape["kv_tokens"]):
        raise UnsupportedError("runs only the full and the square causal mask")
    call = sdpa(shape)

    def only_cudnn(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return call(q, k, v)

    return only_cudnn


def fa2(shape: Shape) -> Attention:
    """The copy of FlashAttention-2 that is built into PyTorch."""
    causal, (left, right), starts = _flash_mask(shape)
    longest = max(shape.documents)
    longest_keys = shape["kv_tokens"] if starts is None else longest
    window = {"window_size_left": left, "window_size_right": right} if left >= 0 else {}

    def call(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return torch.ops.aten._flash_attention_forward(
            q, k, v, starts, starts, longest, longest_keys, 0.0, causal, False, **window
        )[0]

    return call if starts is None else _packed(call)


def fa3(shape: Shape) -> Attention:
    library = importlib.import_module("flash_attn_interface")
    causal, window, starts = _flash_mask(shape)
    longest = max(shape.documents)
    if starts is None:
        return lambda q, k, v: library.flash_attn_func(q, k, v, causal=causal, window_size=window)
    return _packed(
        lambda q, k, v: library.flash_attn_varlen_func(
            q, k, v, starts, starts, longest, longest, causal=causal, window_size=window
        )
    )


def flex(shape: Shape) -> Attention:
    # Past a few shapes, the compiler would quietly fall back to an unfused kernel.
    torch.compiler.reset()
    heads = shape["heads"] if shape.blocks else None
    mask = create_block_mask(rule_of(shape), None, heads, shape["tokens"], shape["kv_tokens"])
    compiled = torch.compile(flex_attention, dynamic=False)
    # With the default of three stages, wide heads overflow an SM's shared memory.
    options = {"fwd_num_stages": 2} if shape["head_dim"] > LARGEST_FLASH_HEAD else None
    return _by_heads(
        lambda q, k, v: compiled(q, k, v, block_mask=mask, enable_gqa=True, kernel_options=options)
    )


def flashinfer(shape: Shape) -> Attention:
    library = importlib.import_module("flashinfer")
    if not shape.blocks or shape["batch"] > 1:
        raise UnsupportedError("runs only one sequence of a block-sparse mask")
    kept, rows, columns = block_tables(shape)
    wrapper = library.VariableBlockSparseAttentionWrapper(
        torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
    )
    sizes = (shape[key] for key in ("heads", "kv_heads", "head_dim"))
    wrapper.plan(kept, rows.int(), columns.int(), *sizes, q_data_type=dtype_of(shape))
    return _by_heads(lambda q, k, v: wrapper.run(q[0], k[0], v[0])[None])


def _vsa(shape: Shape, operator: str) -> Attention:
    library = importlib.import_module("fastvideo_kernel.block_sparse_attn")
    if shape.mask != "uniform_block" or shape["block"] != VSA_BLOCK or shape["tokens"] % VSA_BLOCK:
        raise UnsupportedError(f"runs only whole uniform blocks of {VSA_BLOCK}")
    if shape["heads"] != shape["kv_heads"]:
        raise UnsupportedError("needs kv_heads equal to heads")
    kept, _, columns = block_tables(shape)
    kept = kept.expand(shape["batch"], -1, -1, -1)
    # Each query block lists its key blocks, the kept ones first.
    lists = kept.int().argsort(descending=True, stable=True).int().contiguous()
    tables = (lists, kept.sum(-1).int(), columns[0].int())
    call = getattr(library, operator)
    return _by_heads(lambda q, k, v: call(q, k, v, *tables)[0])


def vsa(shape: Shape) -> Attention:
    return _vsa(shape, "block_sparse_attn_sm90")


def triton_vsa(shape: Shape) -> Attention:
    return _vsa(shape, "block_sparse_attn_triton")


def dtype_of(shape: Shape) -> torch.dtype:
    return torch.float16 if shape.keys["dtype"] == "fp16" else torch.bfloat16


ADAPTERS: dict[str, Callable[[Shape], Attention]] = {
    adapter.__name__: adapter
    for adapter in (naive, sdpa, cudnn, fa2, fa3, flex, flashinfer, vsa, triton_vsa)
}
FORWARD_ONLY = {"flashinfer"}
