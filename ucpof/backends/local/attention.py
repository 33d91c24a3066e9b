"""Attention under a tree mask, plugged into transformers' models."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from ucpof.backends.local.trie import TrieRows
from ucpof.scoring.arrays import Ints

NAME = "ucpof_tree"

# For each layer, the keys and values of the rows before a pass: the prefix, then the first row's ancestors.
Past = dict[int, tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Block:
    """Consecutive rows, the key positions that any of them sees, and which row sees which."""

    rows: slice
    keys: Tensor
    mask: Tensor


@dataclass(frozen=True)
class Pass:
    """One forward pass. The layers fill `kept` with the `Past` of the next pass, taken at `keep`."""

    past: Past
    blocks: list[Block]
    keep: Tensor
    kept: Past = field(default_factory=dict)


def plan_pass(
    rows: TrieRows,
    span: range,
    prefix: int,
    past: Past,
    block_rows: int,
    device: torch.device,
    dtype: torch.dtype,
) -> Pass:
    """A block sees only its own rows and their ancestors, so no work is spent between texts."""
    held = np.concatenate([rows.ancestors(span.start), span])

    def positions(wanted: Ints) -> Tensor:
        return torch.tensor(
            np.concatenate([np.arange(prefix), prefix + held.searchsorted(wanted)]), device=device
        )

    blocks = []
    for start in span[::block_rows]:
        stop = min(start + block_rows, span.stop)
        asking = np.arange(start, stop)
        keys = np.concatenate([rows.ancestors(start), asking])
        hidden = (keys > asking[:, None]) | (rows.ends[keys] <= asking[:, None])
        mask = torch.zeros(len(asking), prefix + len(keys), device=device, dtype=dtype)
        mask[:, prefix:].masked_fill_(torch.tensor(hidden, device=device), -torch.inf)
        blocks.append(Block(slice(start - span.start, stop - span.start), positions(keys), mask))
    return Pass(past, blocks, positions(rows.ancestors(span.stop)))


def tree_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    tree_pass: Pass | None = None,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Has the signature of transformers' attention functions; tensors are (1, heads, rows, width)."""
    if tree_pass is None:  # Generation: one unpadded prompt, and then a token at a time.
        return sdpa_attention_forward(module, query, key, value, None, scaling=scaling)[0], None
    if before := tree_pass.past.get(module.layer_idx):
        key, value = torch.cat([before[0], key], 2), torch.cat([before[1], value], 2)
    tree_pass.kept[module.layer_idx] = (
        key.index_select(2, tree_pass.keep),
        value.index_select(2, tree_pass.keep),
    )

    # Query heads that share a key head go on the batch axis, where the keys need no copy.
    groups = query.shape[1] // key.shape[1]
    query = torch.unflatten(query[0], 0, (-1, groups)).transpose(0, 1)
    outputs = [
        torch.nn.functional.scaled_dot_product_attention(
            query[:, :, block.rows],
            key.index_select(2, block.keys).expand(groups, -1, -1, -1),
            value.index_select(2, block.keys).expand(groups, -1, -1, -1),
            attn_mask=block.mask,
            scale=scaling,
        ).permute(2, 1, 0, 3)
        for block in tree_pass.blocks
    ]
    return torch.cat(outputs).flatten(1, 2)[None].contiguous(), None
