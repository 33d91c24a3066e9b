"""Generates lines token by token, with the model's own cache."""

import inspect
from collections.abc import Collection
from typing import Any

import torch

from ucpof.llm.backends.local.attention import plain_attention
from ucpof.llm.backends.tokenizer import Tokens

# Each line holds its own copy of the prompt's keys and values.
_LINES_AT_ONCE = 25


@torch.inference_mode()
def sample_lines(
    model: Any, prompt: Tokens, count: int, max_tokens: int, stops: Collection[int], seed: int | None
) -> list[list[int]]:
    """A line ends with the first of `stops`, which is never its first token."""
    generator = None if seed is None else torch.Generator().manual_seed(seed)
    lines: list[list[int]] = [[] for _ in range(count)]
    with plain_attention(model):
        for start in range(0, count, _LINES_AT_ONCE):
            _extend(model, prompt, lines[start : start + _LINES_AT_ONCE], max_tokens, stops, generator)
    return lines


def cache_name(model: Any) -> str:
    """transformers renamed this argument during version 5."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


def _extend(
    model: Any,
    prompt: Tokens,
    lines: list[list[int]],
    max_tokens: int,
    stops: Collection[int],
    generator: torch.Generator | None,
) -> None:
    name = cache_name(model)

    def run(rows: list[list[int]], **options: Any) -> tuple[torch.Tensor, Any]:
        output = model(input_ids=torch.tensor(rows, device=model.device), logits_to_keep=1, **options)
        return output.logits[:, -1].float().cpu(), output.get(name)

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
