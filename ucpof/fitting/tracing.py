"""Runs both passes on labelled texts, and keeps everything that they measure."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import LabelFinder, LabelSpec
from ucpof.data.measurements import Reflection, Trace
from ucpof.data.texts import LabelledRow, normalize
from ucpof.errors import InputError
from ucpof.features.index import ExampleIndex
from ucpof.features.prior import Prior
from ucpof.inference.models import Models
from ucpof.inference.passes import Passes, Query, ReflectionInput
from ucpof.scoring.calibration import needs_end_token
from ucpof.state.fitted import Fitted
from ucpof.state.prompts import Prompts
from ucpof.state.scorer import Scorer
from ucpof.state.trace_set import TraceSet
from ucpof.system.progress import Progress, in_chunks, quiet


@dataclass(frozen=True)
class Case:
    """A labelled text, and the positions of the examples that it must not meet."""

    subject: Query
    label: int
    twins: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Tracer:
    passes: Passes
    judge: Scorer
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
        judge = Scorer(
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
                ReflectionInput(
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


logger = logging.getLogger(__name__)


def hold_out(
    rows: Sequence[LabelledRow], labels: Sequence[LabelSpec], examples: Sequence[Example]
) -> tuple[list[Example], list[str]]:
    """The rows that say something new: an example would meet itself, and a repeat would count twice."""
    finder, known = LabelFinder(labels), {normalize(example.text) for example in examples}
    kept: dict[tuple[str, int], Example] = {}
    for row in rows:
        text, label = normalize(row.text), finder.require(row.label, row.location)
        if text not in known:
            kept.setdefault((text, label), Example(row.text, label))
    dropped = len(rows) - len(kept)
    note = f"Left out {dropped:,} of {len(rows):,} validation rows, which repeat an example or another row."
    return list(kept.values()), [note] if dropped else []


async def held_out_cases(rows: Sequence[Example], models: Models, prior: Prior, config: Config) -> list[Case]:
    subjects = await models.subjects([row.text for row in rows], prior, config)
    return [Case(subject, row.label) for subject, row in zip(subjects, rows, strict=True)]


async def record(
    rows: Sequence[LabelledRow], fitted: Fitted, models: Models, index: ExampleIndex, progress: Progress
) -> TraceSet:
    kept, notes = hold_out(rows, fitted.labels, fitted.examples)
    if not kept:
        raise InputError(
            "There is no text to trace that is not one of the examples. Give other labelled texts."
        )
    for note in notes:
        logger.warning("%s", note)
    passes = models.passes(fitted.prompts, fitted.labels, end_token=True)
    tracer = Tracer(passes, fitted.judge, index, fitted.config)
    cases = await held_out_cases(kept, models, fitted.prior, fitted.config)
    traces = tuple(await in_chunks("Traces", cases, tracer.trace, progress))
    # Rows that fitted the weights are not fresh, and a promise has to cross-fit them.
    spent = any(normalize(row.text) in fitted.traced_texts for row in kept)
    return TraceSet(
        "validation" if spent else "recorded",
        fitted.prompts_fingerprint,
        fitted.examples_fingerprint,
        fitted.judge,
        traces,
    )
