"""Runs both passes on labelled texts, and keeps everything that they measure."""

from collections.abc import Sequence
from dataclasses import dataclass

from ucpof.config import Config
from ucpof.examples import ExampleIndex
from ucpof.fitting.progress import Progress, in_chunks, quiet
from ucpof.judge import Judge
from ucpof.labels import LabelSpec
from ucpof.measurements import Reflection, Trace
from ucpof.models import Models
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
        models: Models,
        prompts: Prompts,
        labels: Sequence[LabelSpec],
        index: ExampleIndex,
        config: Config,
        progress: Progress = quiet,
    ) -> "Tracer":
        """Measures the first prompt's content-free texts, and its other probe texts if it has any."""
        end_token = config.prompt.end_token
        if end_token == "auto":
            names = [spec.name for spec in labels]
            end_token = needs_end_token(
                await models.backend.tokenizer.candidate_tokens(names, prompts.layout.chat)
            )
        passes = models.passes(prompts, labels, end_token=True)
        judge = Judge(
            labels=tuple(spec.label for spec in labels),
            end_token=end_token,
            content_free=await passes.content_free(range(len(labels))),
            probes=tuple(await in_chunks("Probe texts", prompts.probes, passes.probe, progress)),
            penalty=config.decision.penalty,
            calibrated=config.decision.method.probes is not None,
        )
        return cls(passes, judge, index, config)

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
            reflections = await self.passes.reflect(doubts, content_free=self.judge.calibrated)
        return [
            Trace(case.subject.text, case.label, first, reflection)
            for case, first, reflection in zip(cases, firsts, reflections, strict=True)
        ]
