"""Runs both passes on labelled texts, and keeps everything that they measure."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import LabelFinder, LabelSpec
from ucpof.data.measurements import Reflection, Trace
from ucpof.data.texts import Item, LabelledRow, normalize
from ucpof.errors import InputError
from ucpof.features.embedding import Embedding
from ucpof.features.index import ExampleIndex
from ucpof.features.prior import Prior
from ucpof.inference.models import LanguageModel
from ucpof.inference.passes import Passes, Query, ReflectionInput, make_queries
from ucpof.inference.pipeline import Pipeline
from ucpof.state.prompts import Prompts
from ucpof.state.scorer import Scorer
from ucpof.state.trace_set import TraceSet
from ucpof.system.progress import Progress, in_chunks, quiet
from ucpof.tasks import SINGLE_LABEL, Task


@dataclass(frozen=True)
class Case:
    """A labelled text, and the positions of the examples that it must not meet."""

    query: Query
    label: int
    near_duplicates: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Tracer:
    passes: Passes
    scorer: Scorer
    index: ExampleIndex
    config: Config

    @classmethod
    async def start(
        cls,
        model: LanguageModel,
        prompts: Prompts,
        labels: Sequence[LabelSpec],
        index: ExampleIndex,
        config: Config,
        progress: Progress = quiet,
        task: Task = SINGLE_LABEL,
    ) -> "Tracer":
        """Measures the first prompt's content-free texts, and its other probe texts if it has any."""
        passes = Passes(model, prompts, labels, end_token=True, task=task)
        scorer = Scorer(
            labels=tuple(spec.label for spec in labels),
            end_token=await passes.ends_matter(passes.names),
            content_free=await passes.content_free(),
            probes=tuple(await in_chunks("Probe texts", prompts.probes, passes.probe, progress)),
            penalty=config.decision.penalty,
            calibrated=config.decision.method.probes is not None,
            task=task,
        )
        return cls(passes, scorer, index, config)

    async def trace(self, cases: Sequence[Case]) -> list[Trace]:
        firsts = await self.passes.first([case.query for case in cases])
        reflections: Sequence[Reflection | None] = [None] * len(cases)
        if count := self.passes.prompts.neighbors:
            contexts = [
                ReflectionInput(
                    case.query,
                    await self.index.nearest(case.query.vector, count, case.near_duplicates),
                    self.scorer.shown_answer(first, self.config.decision.weights),
                )
                for case, first in zip(cases, firsts, strict=True)
            ]
            reflections = await self.passes.reflect(contexts, content_free=self.scorer.calibrated)
        return [
            Trace(case.query.text, case.label, first, reflection)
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


async def held_out_cases(
    rows: Sequence[Example], embedding: Embedding | None, prior: Prior, config: Config
) -> list[Case]:
    queries = await make_queries([Item(row.text) for row in rows], SINGLE_LABEL, embedding, prior, config)
    return [Case(query, row.label) for query, row in zip(queries, rows, strict=True)]


async def record(rows: Sequence[LabelledRow], pipeline: Pipeline, progress: Progress) -> TraceSet:
    """New traces for a fitted classifier."""
    fitted = pipeline.fitted
    kept, notes = hold_out(rows, fitted.labels, fitted.examples)
    if not kept:
        raise InputError(
            "There is no text to trace that is not one of the examples. Give other labelled texts."
        )
    for note in notes:
        logger.warning("%s", note)
    tracer = Tracer(replace(pipeline.passes, end_token=True), fitted.scorer, pipeline.index, fitted.config)
    cases = await held_out_cases(kept, pipeline.embedding, fitted.prior, fitted.config)
    traces = tuple(await pipeline.limiter.in_chunks("Traces", cases, tracer.trace, progress))
    # Rows that fitted the weights are not fresh, and a risk bound has to cross-fit them.
    used_for_fitting = any(normalize(row.text) in fitted.traced_texts for row in kept)
    return TraceSet(
        "validation" if used_for_fitting else "recorded",
        fitted.prompts_fingerprint,
        fitted.examples_fingerprint,
        fitted.scorer,
        traces,
    )
