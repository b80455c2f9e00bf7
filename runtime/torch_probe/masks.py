"""A shape's mask as a rule on index tensors, and as a matrix."""

from collections.abc import Callable

import torch
from torch import Tensor

from .shapes import Shape

# Takes the sequence, head, query and key, as FlexAttention's mask_mod does.
Rule = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def _interval_rule(shape: Shape) -> Rule:
    """Each query sees one interval of keys for each slice that it is in."""
    tokens = shape["tokens"]
    depth = torch.zeros(tokens, dtype=torch.long)
    for first, end, *_ in shape.slices:
        depth[first:end] += 1
    bounds = torch.zeros(2, max(1, int(depth.max())), tokens, dtype=torch.long)
    for first, end, first_key, end_key, least, most in shape.slices:
        rows = torch.arange(first, end)
        depth[rows] -= 1
        bounds[0, depth[rows], rows] = (rows + least).clamp(min=first_key)
        bounds[1, depth[rows], rows] = (rows + most + 1).clamp(max=end_key)
    intervals = [(low.int().cuda(), high.int().cuda()) for low, high in zip(*bounds, strict=True)]

    def rule(_sequence: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        seen, *others = [(key >= low[query]) & (key < high[query]) for low, high in intervals]
        for other in others:
            seen = seen | other
        return seen

    return rule


def block_tables(shape: Shape) -> tuple[Tensor, Tensor, Tensor]:
    """By KV head: the kept blocks, and the query and key blocks' sizes, padded with empty ones."""

    def sizes(all_edges: list[list[int]]) -> Tensor:
        lists = [torch.tensor(edges).diff() for edges in all_edges]
        return torch.nn.utils.rnn.pad_sequence(lists, batch_first=True).cuda()

    rows = sizes([blocks.query_edges for blocks in shape.blocks])
    columns = sizes([blocks.key_edges for blocks in shape.blocks])
    kept = torch.zeros(*rows.shape, columns.shape[1], dtype=torch.bool)
    for head, blocks in enumerate(shape.blocks):
        kept[head].scatter_(1, torch.tensor(blocks.kept), value=True)
    return kept.cuda(), rows, columns


def _block_rule(shape: Shape) -> Rule:
    kept, *sizes = block_tables(shape)
    row_of, column_of = (torch.stack([torch.repeat_interleave(s) for s in side]) for side in sizes)
    group = shape["heads"] // shape["kv_heads"]

    def rule(_sequence: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        kv_head = head // group
        return kept[kv_head, row_of[kv_head, query], column_of[kv_head, key]]

    return rule


def rule_of(shape: Shape) -> Rule:
    return _block_rule(shape) if shape.blocks else _interval_rule(shape)


def matrix_of(shape: Shape) -> Tensor:
    """[queries][keys], with heads in front for a block-sparse mask."""
    heads, queries, keys = (
        torch.arange(shape[key], device="cuda") for key in ("heads", "tokens", "kv_tokens")
    )
    return rule_of(shape)(heads[0], heads[:, None, None], queries[:, None], keys)
