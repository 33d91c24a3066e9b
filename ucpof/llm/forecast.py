"""Estimates what the language model's part of a fit will take: time, or calls and tokens."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import urlsplit

from ucpof.config import Config
from ucpof.data.labels import LabelSpec
from ucpof.data.texts import normalize
from ucpof.llm.backends.protocol import Prompt, Request
from ucpof.llm.backends.servers.approximate_tokenizer import estimate_tokens
from ucpof.llm.language_model import LanguageModel
from ucpof.llm.prompts import write_task
from ucpof.system.progress import forecast

_SAMPLE, _PROBE_TOKENS = 16, 96
# What a text's frame and its candidates add to a prompt.
_FRAME_TOKENS, _CANDIDATE_TOKENS = 8, 20
# A label of about two tokens is scored after five content-free texts, under about four prompts.
_LABEL_TOKENS = 40
# To learn what a server takes, and for the content-free texts under two prompts.
_TRIAL_CALLS, _CONTENT_FREE_CALLS = 4, 10
# The instruction, the shortlist, the chat template and the answer.
_CHAT_TOKENS = 170


@dataclass(frozen=True)
class CallPlan:
    """The most calls to a chat server: the `setup`, and `calls_a_row` for each `measured` row."""

    setup: int
    measured: int
    calls_a_row: int

    @classmethod
    def of(cls, config: Config, examples: int, validation: int, has_logprobs: bool) -> Self:
        """Of many validation rows it is the less sure half."""
        fitting, rows = config.fitting, min(validation or examples, config.fitting.traces)
        rows = max(rows, validation if config.fast_lane.model_share is None else validation // 2)
        if not has_logprobs:
            return cls(0, rows, 1)
        setup = _CONTENT_FREE_CALLS + min(fitting.shot_candidates, examples)
        return cls(setup, rows, 2 if config.prompt.shortlist else 8)


def announce_calls(
    config: Config,
    labels: Sequence[LabelSpec],
    texts: Sequence[str],
    examples: int,
    validation: int,
    teaching: int,
) -> None:
    """Before the first call. `texts` are like those to be sent, and `teaching` is a number of calls."""

    def calls(has_logprobs: bool) -> int:
        plan = CallPlan.of(config, examples, validation, has_logprobs)
        total = _TRIAL_CALLS + teaching + plan.setup + plan.measured * plan.calls_a_row
        return min(total, config.fitting.max_calls or total)

    def mean_tokens(budget: int) -> float:
        sample = [normalize(text[: 8 * budget]) for text in texts[:: 1 + len(texts) // 100]] or [""]
        return sum(min(estimate_tokens(text), budget) for text in sample) / len(sample) + _FRAME_TOKENS

    shown, prompt = min(config.shots.count + config.retrieval.neighbors, examples), config.prompt
    each = _CHAT_TOKENS + min(estimate_tokens(write_task(prompt.task, labels, True)), 2048)
    each += round(mean_tokens(prompt.text_tokens) + shown * mean_tokens(prompt.example_tokens))
    least, most = calls(config.model.logprobs is True), calls(bool(config.model.logprobs))
    forecast.info(
        "This fit sends your texts to %s, in up to %s calls of about %s tokens: %s tokens in all.%s",
        urlsplit(config.model.url or "").netloc,
        f"{least:,}",
        f"{round(each, -1):,}",
        f"{round(least * each, -3):,}",
        f" If the server has log-probabilities, it is up to {most:,} calls." * (most > least),
    )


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
