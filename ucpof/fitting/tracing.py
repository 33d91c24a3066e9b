"""Runs both passes on labelled texts, and keeps everything that they measure."""

from collections.abc import Sequence
from dataclasses import dataclass

from ucpof.backends.protocol import Backend
from ucpof.config import Config
from ucpof.examples import ExampleIndex
from ucpof.judge import Judge
from ucpof.labels import LabelSpec
from ucpof.measurements import Reflection, Trace
from ucpof.passes import Doubt, Passes, Subject
from ucpof.prompts import Prompts
from ucpof.scoring.calibration import needs_end_token


@dataclass(frozen=True)
class Case:
    """A labelled text, and the positions of the examples that it must not meet."""

    subject: Subject
    label: int
    twins: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Tracer:
    passes: Passes
    judge: Judge
    index: ExampleIndex
    config: Config

    @classmethod
    async def start(
        cls,
        backend: Backend,
        prompts: Prompts,
        labels: Sequence[LabelSpec],
        index: ExampleIndex,
        config: Config,
    ) -> "Tracer":
        """Measures the first prompt's content-free texts."""
        end_token = config.prompt.end_token
        if end_token == "auto":
            names = [spec.name for spec in labels]
            end_token = needs_end_token(await backend.tokenizer.candidate_tokens(names, prompts.layout.chat))
        passes = Passes(backend, prompts, labels, end_token=True)
        content_free = await passes.content_free(range(len(labels)))
        return cls(
            passes, Judge(tuple(spec.label for spec in labels), end_token, content_free), index, config
        )

    async def trace(self, cases: Sequence[Case]) -> list[Trace]:
        firsts = await self.passes.first([case.subject for case in cases])
        reflections: Sequence[Reflection | None] = [None] * len(cases)
        if count := self.passes.prompts.neighbors:
            doubts = [
                Doubt(
                    case.subject,
                    await self.index.nearest(case.subject.vector, count, case.twins),
                    self.judge.shown_answer(first, self.config.decision.weights),
                )
                for case, first in zip(cases, firsts, strict=True)
            ]
            reflections = await self.passes.reflect(doubts, content_free=True)
        return [
            Trace(case.subject.text, case.label, first, reflection)
            for case, first, reflection in zip(cases, firsts, reflections, strict=True)
        ]
