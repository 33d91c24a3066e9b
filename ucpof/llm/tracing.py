"""Runs both passes on labelled texts, and keeps what they measure."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ucpof.config import Config
from ucpof.data.labels import LabelSpec
from ucpof.data.measurements import FirstPass, Reflection, Trace
from ucpof.data.texts import Item
from ucpof.llm.chat import ChatPasses
from ucpof.llm.language_model import LanguageModel
from ucpof.llm.multi_label import passes_for
from ucpof.llm.passes import Passes, ReflectionInput, can_reflect
from ucpof.llm.policy import Policy
from ucpof.llm.prompts import Prompts
from ucpof.llm.scorer import LlmScorer
from ucpof.llm.weights import REFLECTED, fit_weights
from ucpof.model.queries import Case
from ucpof.system.progress import Progress, in_chunks, quiet
from ucpof.tasks import SINGLE_LABEL, Task

PROMPT_STAGE = "Choosing the prompt"
Scored = TypeVar("Scored")

# Short prompts share a pass even where long ones do not.
_FIRST_PASSES = 4
# After so many traces, fitting looks at whether reflection needs its content-free texts.
_ROUND = 16


@dataclass
class Tracer:
    """Scores each text once under one prompt. `seconds` is the time that this has taken."""

    passes: Passes
    scorer: LlmScorer
    config: Config
    content_free: bool
    seconds: float = 0.0
    _firsts: dict[Item, FirstPass] = field(default_factory=dict)
    _reflections: dict[Item, Reflection] = field(default_factory=dict)

    @classmethod
    async def start(
        cls,
        model: LanguageModel,
        prompts: Prompts,
        labels: Sequence[LabelSpec],
        config: Config,
        progress: Progress = quiet,
        task: Task = SINGLE_LABEL,
    ) -> "Tracer":
        """Measures the first prompt's content-free texts, and its other probe texts if it has any."""
        passes = passes_for(task, model)(model, prompts, labels, False, task)
        passes = replace(passes, end_token=await passes.ends_matter(passes.offered))
        size = model.chunk if len(passes.names) > 20 else len(prompts.content_free)
        content_free = await in_chunks(
            "", prompts.content_free, lambda some: passes.content_free(texts=some), quiet, size
        )
        scorer = LlmScorer(
            labels=tuple(spec.label for spec in labels),
            end_token=passes.end_token,
            content_free=tuple(content_free),
            probes=tuple(await in_chunks(PROMPT_STAGE, prompts.probes, passes.probe, progress, model.chunk)),
            penalty=config.decision.penalty,
            calibrated=config.decision.method.probes is not None and bool(content_free),
            task=task,
        )
        return cls(passes, scorer, config, scorer.calibrated and not isinstance(passes, ChatPasses))

    @property
    def seconds_a_token(self) -> float:
        scored = [each for first in self._firsts.values() for each in (first.logprobs, *first.probes)]
        for reflection in self._reflections.values():
            scored += filter(None, [reflection.logprobs, reflection.added_logprobs, *reflection.content_free])
        return self.seconds / max(sum(each.tokens for each in scored), 1)

    async def first(self, cases: Sequence[Case]) -> list[FirstPass]:
        return await self._once(
            self._firsts, cases, lambda new: self.passes.first([case.query for case in new])
        )

    async def trace(
        self, cases: Sequence[Case], advance: Callable[[int], None] = lambda _: None
    ) -> list[Trace]:
        """`advance` is told how many of `cases` are done."""
        traces: list[Trace] = []
        size = self.passes.model.chunk
        for start in range(0, len(cases), size):
            advance(start)
            if not start % _FIRST_PASSES:
                await self.first(cases[start : start + max(size, _FIRST_PASSES)])
            some = cases[start : start + size]
            if can_reflect(self.passes.prompts, self.passes.backend.info):
                await self._once(self._reflections, some, self._reflect)
            traces += [
                Trace(c.query.text, c.label, self._firsts[c.item], self._reflections.get(c.item))
                for c in some
            ]
        return traces

    async def record(self, cases: Sequence[Case], progress: Progress) -> list[Trace]:
        """Drops reflection's content-free texts if they get no weight."""
        traces: list[Trace] = []
        fits = self.config.decision.weights == "fitted"

        def advance(done: int) -> None:
            progress("Measuring", len(traces) + done, len(cases))

        while len(traces) < len(cases):
            some = cases[len(traces) : len(traces) + _ROUND]
            traces += await self.trace(some, advance)
            if fits and self.content_free and len(traces) == _ROUND < len(cases) and traces[0].reflection:
                table = self.scorer.table(traces)
                weights = fit_weights(table.reflected, table.truth, REFLECTED)
                self.content_free = Policy(reflected=weights).needs_content_free
        if cases:
            progress("Measuring", len(cases), len(cases))
        return traces if self.content_free else list(map(_without_content_free, traces))

    async def _reflect(self, cases: Sequence[Case]) -> list[Reflection]:
        count, kind = self.passes.prompts.neighbors, self.config.decision.weights
        contexts = [
            ReflectionInput(
                replace(case.query, shortlist=self._firsts[case.item].shortlist),
                await case.index.nearest(case.query.vector, count, case.near_duplicates),
                self.scorer.shown_answer(self._firsts[case.item], kind),
            )
            for case in cases
        ]
        return await self.passes.reflect(contexts, self.content_free)

    async def _once(
        self,
        known: dict[Item, Scored],
        cases: Sequence[Case],
        score: Callable[[Sequence[Case]], Awaitable[list[Scored]]],
    ) -> list[Scored]:
        if new := {case.item: case for case in cases if case.item not in known}:
            began = time.perf_counter()
            known |= zip(new, await score(list(new.values())), strict=True)
            self.seconds += time.perf_counter() - began
        return [known[case.item] for case in cases]


def _without_content_free(trace: Trace) -> Trace:
    return replace(trace, reflection=trace.reflection and replace(trace.reflection, content_free=()))
