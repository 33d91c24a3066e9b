"""Attention under a tree mask, plugged into transformers' models."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ucpof.errors import BackendError
from ucpof.llm.backends.local.trie import TrieRows
from ucpof.scoring.arrays import Ints

NAME = "ucpof_tree"
MASK_DROPPED = (
    "This version of transformers does not pass the tree mask to the model's layers, so the scores would be "
    "wrong. Run `pip install --upgrade transformers`."
)

# For each layer, the keys and values of the rows before a pass: the prefix, then the first row's ancestors.
Past = dict[int, tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Block:
    """Consecutive rows, the key positions that any of them sees, and which row sees which."""

    rows: slice
    keys: Tensor
    mask: Tensor
    row_depths: Ints
    key_depths: Ints
    windowed: dict[int, Tensor] = field(default_factory=dict)

    def mask_for(self, window: int | None) -> Tensor:
        """In a sliding window, a row sees only the last `window` tokens of its own path."""
        if window is None or self.row_depths.max() < window:
            return self.mask
        if window not in self.windowed:
            far = torch.tensor(self.row_depths[:, None] - self.key_depths >= window, device=self.mask.device)
            self.windowed[window] = self.mask.masked_fill(far, -torch.inf)
        return self.windowed[window]


@dataclass(frozen=True)
class Pass:
    """One forward pass. The layers fill `kept` with the `Past` of the next pass, taken at `keep`."""

    past: Past
    blocks: list[Block]
    keep: Tensor
    kept: Past = field(default_factory=dict)


def plan_pass(rows: TrieRows, span: range, prefix: int, past: Past, model: Any) -> Pass:
    """A block sees only its own rows and their ancestors, so no work is spent between texts."""
    device = model.device
    # Small blocks skip the most masked work; an accelerator loses more by launching many kernels.
    block_rows = 96 if device.type == "cpu" else 1024
    held = np.concatenate([rows.ancestors(span.start), span])

    def positions(wanted: Ints) -> Tensor:
        after_prefix = prefix + held.searchsorted(wanted)
        return torch.tensor(np.concatenate([np.arange(prefix), after_prefix]), device=device)

    blocks = []
    for start in span[::block_rows]:
        stop = min(start + block_rows, span.stop)
        asking = np.arange(start, stop)
        keys = np.concatenate([rows.ancestors(start), asking])
        hidden = (keys > asking[:, None]) | (rows.ends[keys] <= asking[:, None])
        mask = torch.zeros(len(asking), prefix + len(keys), device=device, dtype=model.dtype)
        mask[:, prefix:].masked_fill_(torch.tensor(hidden, device=device), -torch.inf)
        depths = prefix + rows.depths[asking], np.concatenate([np.arange(prefix), prefix + rows.depths[keys]])
        blocks.append(Block(slice(start - span.start, stop - span.start), positions(keys), mask, *depths))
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
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Has the signature of transformers' attention functions; tensors are (1, heads, rows, width)."""
    if tree_pass is None:
        raise BackendError(MASK_DROPPED)
    if before := tree_pass.past.get(module.layer_idx):
        key, value = torch.cat([before[0], key], 2), torch.cat([before[1], value], 2)
    keep = tree_pass.keep
    tree_pass.kept[module.layer_idx] = key.index_select(2, keep), value.index_select(2, keep)

    # Query heads that share a key head go on the batch axis, where the keys need no copy.
    groups = query.shape[1] // key.shape[1]
    query = torch.unflatten(query[0], 0, (-1, groups)).transpose(0, 1)
    outputs = [
        _attend(
            query[:, :, block.rows],
            key.index_select(2, block.keys).expand(groups, -1, -1, -1),
            value.index_select(2, block.keys).expand(groups, -1, -1, -1),
            block.mask_for(sliding_window),
            scaling,
            softcap,
        ).permute(2, 1, 0, 3)
        for block in tree_pass.blocks
    ]
    return torch.cat(outputs).flatten(1, 2)[None].contiguous(), None


def _attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None, cap: float | None
) -> Tensor:
    """softmax(s + mask) · value, where s = scale · query · keyᵀ, or with a soft cap c, c · tanh(s / c)."""
    if query.device.type == "mps":  # Its attention kernel has misread strided views (pytorch issue 163597).
        query, key, value = query.contiguous(), key.contiguous(), value.contiguous()
    if cap is None:
        return torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, scale=scale)
    scores = query @ key.mT * (scale or query.shape[-1] ** -0.5)
    return (cap * torch.tanh(scores / cap) + mask).softmax(-1, torch.float32).to(value.dtype) @ value


def attention_kernels(device: torch.device) -> AbstractContextManager[object]:
    """Leaves out cuDNN's, which builds a plan for each new shape. Here nearly every pass has one."""
    kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(kernels) if device.type == "cuda" else nullcontext()


def needs_eager(config: Any, device: torch.device) -> bool:
    """transformers' SDPA has no soft cap, and passes strided views on MPS."""
    return device.type == "mps" or bool(getattr(config.get_text_config(), "attn_logit_softcapping", None))


@contextmanager
def plain_attention(model: Any) -> Iterator[None]:
    """For passes over plain sequences: in the block, a model that takes the tree mask does without."""
    if tree := model.config._attn_implementation == NAME:
        model.set_attn_implementation("eager" if needs_eager(model.config, model.device) else "sdpa")
    try:
        with attention_kernels(model.device):
            yield
    finally:
        if tree:
            model.set_attn_implementation(NAME)
