"""Estimates how long the language model's part of a fit will take."""

import time
from collections.abc import Sequence
from dataclasses import replace

from ucpof.config import Config
from ucpof.data.texts import normalize
from ucpof.llm.backends.protocol import Prompt, Request
from ucpof.llm.language_model import LanguageModel

_SAMPLE, _PROBE_TOKENS = 16, 96
# What a text's frame and its candidates add to a prompt.
_FRAME_TOKENS, _CANDIDATE_TOKENS = 8, 20
# A label of about two tokens is scored after five content-free texts, under about four prompts.
_LABEL_TOKENS = 40


async def language_model_seconds(
    model: LanguageModel,
    config: Config,
    texts: Sequence[str],
    labels: int,
    neighbors: int,
    traces: Sequence[int],
    answers: int = 0,
) -> list[float]:
    """For each number of `traces`, and `answers` to unlabelled texts, from the time of one prompt."""
    backend, budgets = model.backend, config.prompt
    chat = "plain" not in backend.info.formats
    sample = [normalize(text) for text in texts[:: 1 + len(texts) // _SAMPLE]]

    async def mean_tokens(budget: int) -> float:
        joined = " ".join(await backend.tokenizer.truncate(sample, budget))
        return await backend.tokenizer.count(Prompt((), "", joined, False)) / len(sample) + _FRAME_TOKENS

    first = await mean_tokens(budgets.text_tokens) + _CANDIDATE_TOKENS
    reflection = first + neighbors * await mean_tokens(budgets.example_tokens) if neighbors else 0
    [question] = await backend.tokenizer.truncate(
        [" ".join(sample)], min(_PROBE_TOKENS, backend.info.context // 4)
    )
    # With a start of its own, it leaves nothing in a cache that would change the rounding of later prompts.
    prompt = Prompt((), "Reply with yes or no.\n\n", question, chat)
    await backend.score(
        [Request((replace(prompt, question="Ready?"),), ("yes", "no"), False)]
    )  # It warms up.
    began = time.perf_counter()
    await backend.score([Request((prompt,), ("yes", "no"), False)])
    seconds, searched = (
        time.perf_counter() - began,
        config.fitting.shot_candidates + config.fitting.layout_texts + answers,
    )
    if not getattr(backend, "on_cpu", False):  # Prompts run side by side, so their number counts.
        return [seconds * 2 * (2 * count + searched) / model.chunk for count in traces]
    setup = searched * first + _LABEL_TOKENS * labels
    return [
        seconds * (count * (first + reflection) + setup) / await backend.tokenizer.count(prompt)
        for count in traces
    ]
