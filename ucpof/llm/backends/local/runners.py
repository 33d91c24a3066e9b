"""Two exact ways to run a trie through a model: the fast one, and one that any causal model can take."""

import inspect
import logging
import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ucpof.errors import BackendError
from ucpof.llm.backends.local.attention import (
    MASK_DROPPED,
    Past,
    attention_kernels,
    plain_attention,
    plan_pass,
)
from ucpof.llm.backends.local.trie import TrieRows
from ucpof.llm.backends.tokenizer import Tokens
from ucpof.scoring.arrays import Ints
from ucpof.system.devices import free_cached_memory, is_out_of_memory

logger = logging.getLogger(__name__)

_CACHED_PREFIXES = 2
_SOFTMAX_ROWS = 128
_PASSES_BEFORE_GROWING = 32


class Readout:
    """Collects the values that `rows` asks for, as the logits of its read rows arrive."""

    def __init__(self, rows: TrieRows, top_k: int) -> None:
        self._rows = rows
        self.wanted = np.union1d(rows.read_rows, rows.top_rows)
        self.values = np.full(len(rows.read_rows), np.nan, np.float32)
        self.tops = np.full((len(rows.top_rows), top_k), np.nan, np.float32)

    def take(self, read: Ints, logits: Tensor) -> None:
        for start in range(0, len(read), _SOFTMAX_ROWS):
            part = read[start : start + _SOFTMAX_ROWS]
            logprobs = logits[start : start + _SOFTMAX_ROWS].float().log_softmax(-1)
            here = np.isin(self._rows.read_rows, part)
            at = part.searchsorted(self._rows.read_rows[here]).tolist()
            self.values[here] = logprobs[at, self._rows.read_tokens[here].tolist()].cpu().numpy()
            here = np.isin(self._rows.top_rows, part)
            at = part.searchsorted(self._rows.top_rows[here]).tolist()
            self.tops[here] = logprobs[at].topk(self.tops.shape[1]).values.cpu().numpy()


class TreeRunner:
    """Runs the rows as one sequence after a cached prefix, in passes of at most `batch_tokens` rows."""

    def __init__(self, model: Any, batch_tokens: int) -> None:
        self._model = model
        self._batch_tokens = self._limit = batch_tokens
        self._good_passes = 0
        self._prefixes: dict[Tokens, Past] = {}

    @torch.inference_mode()
    def run(self, prefix: Tokens, rows: TrieRows, readout: Readout) -> None:
        past = self._prefixes.pop(prefix, None)
        if past is None:
            # A conversation's prefix grows turn by turn, so only its new end is run.
            begun = max(
                (known for known in self._prefixes if prefix[: len(known)] == known), key=len, default=()
            )
            chain = TrieRows.chain(prefix[len(begun) :])
            past = self._passes(chain, len(begun), self._prefixes.get(begun, {}), Readout(chain, 0))
        self._prefixes = dict([*self._prefixes.items(), (prefix, past)][-_CACHED_PREFIXES:])
        self._passes(rows, len(prefix), past, readout)

    def cost(self, prefix: Tokens, rows: TrieRows, used: NDArray[np.bool_]) -> Ints:
        """The tokens that are run on account of each row, if the trie holds only the `used` ones."""
        return used.astype(np.int64)

    def _passes(self, rows: TrieRows, prefix: int, past: Past, readout: Readout) -> Past:
        start = 0
        while left := len(rows) - start:
            size = math.ceil(left / math.ceil(left / self._limit))  # Even passes: a tiny last one is slow.
            try:
                past = self._pass(rows, range(start, start + size), prefix, past, readout)
            except (RuntimeError, MemoryError) as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
            else:
                start += size
                self._good_passes += 1
                if self._good_passes % _PASSES_BEFORE_GROWING == 0:
                    self._limit = min(2 * self._limit, self._batch_tokens)
                continue
            # Outside the handler, whose traceback holds the failed pass's tensors.
            free_cached_memory()
            self._limit, self._good_passes = size // 2, 0
            logger.warning("Out of memory at %d tokens a pass; going on with %d.", size, self._limit)
        return past

    def _pass(self, rows: TrieRows, span: range, prefix: int, past: Past, readout: Readout) -> Past:
        device = self._model.device
        # Small blocks skip the most masked work; an accelerator loses more by launching many kernels.
        block_rows = 96 if device.type == "cpu" else 1024
        plan = plan_pass(rows, span, prefix, past, block_rows, device, self._model.dtype)
        read = readout.wanted[(readout.wanted >= span.start) & (readout.wanted < span.stop)]
        with attention_kernels(device):
            output = self._model(
                input_ids=torch.tensor(rows.tokens[None, span.start : span.stop], device=device),
                position_ids=torch.tensor(prefix + rows.depths[None, span.start : span.stop], device=device),
                logits_to_keep=torch.tensor(read - span.start if len(read) else [0], device=device),
                use_cache=False,
                tree_pass=plan,
            )
        if not plan.kept:
            raise BackendError(MASK_DROPPED)
        readout.take(read, output.logits[0])
        return plan.kept


class PathRunner:
    """One plain forward pass for each path from the root to a leaf, with no cache and no mask."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._can_skip_logits = "logits_to_keep" in inspect.signature(model.forward).parameters

    @torch.inference_mode()
    def run(self, prefix: Tokens, rows: TrieRows, readout: Readout) -> None:
        with plain_attention(self._model):
            for leaf in np.flatnonzero(rows.ends == np.arange(len(rows)) + 1):
                path = np.append(rows.ancestors(int(leaf)), leaf)
                read = np.intersect1d(path, readout.wanted)
                tail = len(path) - int(rows.depths[read[0]])
                tokens = torch.tensor([[*prefix, *rows.tokens[path].tolist()]], device=self._model.device)
                options = {"logits_to_keep": tail} if self._can_skip_logits else {}
                logits = self._model(input_ids=tokens, use_cache=False, **options).logits[0]
                readout.take(read, logits[(rows.depths[read] - len(path)).tolist()])

    def cost(self, prefix: Tokens, rows: TrieRows, used: NDArray[np.bool_]) -> Ints:
        below = np.concatenate([[0], np.cumsum(used)])
        leaves = used & (below[rows.ends] == below[1:])
        return np.where(leaves, len(prefix) + rows.depths + 1, 0)
