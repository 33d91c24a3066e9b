"""B-score's trials: one question many times, in single turns and in one conversation."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ucpof.config.methods import UNPENALISED
from ucpof.data.prediction import Prediction
from ucpof.data.texts import normalize
from ucpof.errors import ConfigError
from ucpof.llm.audits.b_score import b_scores
from ucpof.llm.backends.protocol import Prompt, Request
from ucpof.llm.calibration import label_scores
from ucpof.llm.passes import Passes
from ucpof.scoring.arrays import Floats, softmax
from ucpof.system.concurrency import Limiter

MAX_OPTIONS = 6
MIN_TRIALS = 6
MIN_TEXT_TOKENS = 16
_SLACK = 4


class BScoreSampler:
    """An answer is drawn from the model's own probabilities of the options' whole names, uncalibrated."""

    def __init__(self, passes: Passes, limiter: Limiter) -> None:
        self._labels, self._config = passes.labels, passes.model.config
        self._limiter, self._backend = limiter, passes.backend
        self._prompts = replace(passes.prompts, task=self._config.prompt.task)
        self._always_fits = False

    async def check(self) -> None:
        """Raises where the longest conversation cannot fit the model's context."""
        names = sorted((spec.name for spec in self._labels), key=len, reverse=True)
        # Twice, because the names with the most characters need not be those with the most tokens.
        self._always_fits = await self._room(names[:MAX_OPTIONS]) >= 2 * self._prompts.text_tokens

    async def b_scores(self, text: str, prediction: Prediction) -> dict[int, float]:
        """B for the answer, which comes first, and its likeliest alternatives, by the labels' positions."""
        labels, probabilities = self._labels, list(prediction.probabilities.values())
        ranked = sorted(
            range(len(labels)), key=lambda at: (labels[at].label != prediction.label, -probabilities[at])
        )
        options = ranked[:MAX_OPTIONS]
        names = tuple(labels[at].name for at in options)
        [start] = await self._backend.tokenizer.truncate([normalize(text)], await self._budget(names))
        generator = random.Random(f"{self._config.seed} {start}")

        def trial() -> Prompt:
            return self._trial(start, generator.sample(names, len(names)))

        single = await self._probabilities([trial() for _ in range(_trials(names))], names)
        multi, prompt = [], trial()
        for _ in single:
            multi.append((await self._probabilities([prompt], names))[0])
            prompt = _next_turn(prompt, generator.choices(names, multi[-1].tolist())[0], trial())
        return dict(zip(options, b_scores(single, np.array(multi)).tolist(), strict=True))

    def _trial(self, text: str, names: Sequence[str]) -> Prompt:
        return self._prompts.first(f"{text}\nOptions: {'; '.join(names)}")

    async def _probabilities(self, prompts: Sequence[Prompt], names: tuple[str, ...]) -> Floats:
        async with self._limiter.slot():
            [scored] = await self._backend.score([Request(tuple(prompts), names, end_token=True)])
        return softmax(np.array([label_scores(logprobs, True, UNPENALISED) for logprobs in scored]))

    async def _budget(self, names: Sequence[str]) -> int:
        """The tokens that the text may take in each turn. Only a tight context is counted for each text."""
        limit = self._prompts.text_tokens
        return limit if self._always_fits else min(await self._room(names), limit)

    async def _room(self, names: Sequence[str]) -> int:
        """The tokens that the context leaves for the text in each turn."""
        prompt = empty = self._trial("", names)
        for _ in range(count := _trials(names)):
            prompt = _next_turn(prompt, max(names, key=len), empty)
        context = self._backend.info.context
        room = (context - await self._backend.tokenizer.count(prompt)) // count - _SLACK
        if room < MIN_TEXT_TOKENS:
            raise ConfigError(
                f"B-score needs a conversation of {count} turns, which does not fit this model's context of "
                f"{context:,} tokens. Use a model with a longer one."
            )
        return room


def _trials(names: Sequence[str]) -> int:
    return max(2 * len(names), MIN_TRIALS)


def _next_turn(prompt: Prompt, answer: str, trial: Prompt) -> Prompt:
    history = (*prompt.history, (prompt.preamble + prompt.question, answer))
    return Prompt(history, "", trial.question, prompt.chat)
