"""The ways to run a model: over a trie, fast or as any causal model can, and token by token to write."""

import inspect
import logging
import math
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ucpof.errors import BackendError
from ucpof.llm.backends.local import attention
from ucpof.llm.backends.local.attention import Past
from ucpof.llm.backends.local.trie import TrieRows
from ucpof.llm.backends.tokenizer import Tokens
from ucpof.scoring.arrays import Ints
from ucpof.system.devices import free_cached_memory, is_out_of_memory

logger = logging.getLogger(__name__)

_CACHED_PREFIXES = 2
_SOFTMAX_ROWS = 128
_PASSES_BEFORE_GROWING = 32

# Each line holds its own copy of the prompt's keys and values.
_LINES_AT_ONCE = 25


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
            starts = [known for known in self._prefixes if prefix[: len(known)] == known]
            begun = max(starts, key=len, default=())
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
        plan = attention.plan_pass(rows, span, prefix, past, self._model)
        read = readout.wanted[(readout.wanted >= span.start) & (readout.wanted < span.stop)]
        with attention.attention_kernels(device):
            output = self._model(
                input_ids=torch.tensor(rows.tokens[None, span.start : span.stop], device=device),
                position_ids=torch.tensor(prefix + rows.depths[None, span.start : span.stop], device=device),
                logits_to_keep=torch.tensor(read - span.start if len(read) else [0], device=device),
                use_cache=False,
                tree_pass=plan,
            )
        if not plan.kept:
            raise BackendError(attention.MASK_DROPPED)
        readout.take(read, output.logits[0])
        return plan.kept


class PathRunner:
    """One plain forward pass for each path from the root to a leaf, with no cache and no mask."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._can_skip_logits = "logits_to_keep" in inspect.signature(model.forward).parameters

    @torch.inference_mode()
    def run(self, prefix: Tokens, rows: TrieRows, readout: Readout) -> None:
        with attention.plain_attention(self._model):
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


@torch.inference_mode()
def sample_lines(
    model: Any, prompt: Tokens, count: int, max_tokens: int, stops: Collection[int], seed: int | None
) -> list[list[int]]:
    """Uses the model's own cache. A line ends with the first of `stops`, which is never its first token."""
    generator = None if seed is None else torch.Generator().manual_seed(seed)
    name = cache_name(model)

    def run(rows: list[list[int]], **options: Any) -> tuple[torch.Tensor, Any]:
        output = model(input_ids=torch.tensor(rows, device=model.device), logits_to_keep=1, **options)
        return output.logits[:, -1].float().cpu(), output.get(name)

    def extend(lines: list[list[int]]) -> None:
        logits, cache = run([list(prompt)], use_cache=True)
        logits[:, [stop for stop in stops if stop < logits.shape[1]]] = -torch.inf
        logits, sources = logits.expand(len(lines), -1), [0] * len(lines)
        while True:
            if generator is None:
                tokens = logits.argmax(-1)
            else:
                tokens = torch.multinomial(logits.softmax(-1), 1, generator=generator)[:, 0]
            for line, token in zip(lines, tokens.tolist(), strict=True):
                line.append(token)
            going = [at for at, line in enumerate(lines) if line[-1] not in stops and len(line) < max_tokens]
            if not going:
                return
            lines = [lines[at] for at in going]
            if cache is None:  # A state-space model keeps its cache elsewhere.
                logits, _ = run([[*prompt, *line] for line in lines], use_cache=False)
                continue
            if len(going) < len(sources) or any(source != at for at, source in enumerate(sources)):
                cache.reorder_cache(torch.tensor([sources[at] for at in going], device=model.device))
            logits, cache = run([line[-1:] for line in lines], use_cache=True, **{name: cache})
            sources = list(range(len(lines)))

    lines: list[list[int]] = [[] for _ in range(count)]
    with attention.plain_attention(model):
        for start in range(0, count, _LINES_AT_ONCE):
            extend(lines[start : start + _LINES_AT_ONCE])
    return lines


def cache_name(model: Any) -> str:
    """transformers renamed this argument during version 5."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
