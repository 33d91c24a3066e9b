"""Traces labelled texts that are not among the examples."""

import logging
from collections.abc import Sequence

from ucpof.config import Config
from ucpof.errors import InputError
from ucpof.examples import Example, ExampleIndex
from ucpof.fitted import Fitted
from ucpof.fitting.progress import Progress, in_chunks
from ucpof.fitting.tracing import Case, Tracer
from ucpof.labels import LabelFinder, LabelSpec
from ucpof.models import Models
from ucpof.recording import Recording
from ucpof.scoring.prior import Prior
from ucpof.texts import Given, tidy

logger = logging.getLogger(__name__)


def hold_out(
    rows: Sequence[Given], labels: Sequence[LabelSpec], examples: Sequence[Example]
) -> tuple[list[Example], list[str]]:
    """The rows that say something new: an example would meet itself, and a repeat would count twice."""
    finder, known = LabelFinder(labels), {tidy(example.text) for example in examples}
    kept: dict[tuple[str, int], Example] = {}
    for row in rows:
        text, label = tidy(row.text), finder.require(row.label, row.place)
        if text not in known:
            kept.setdefault((text, label), Example(row.text, label))
    dropped = len(rows) - len(kept)
    note = f"Left out {dropped:,} of {len(rows):,} validation rows, which repeat an example or another row."
    return list(kept.values()), [note] if dropped else []


async def held_out_cases(rows: Sequence[Example], models: Models, prior: Prior, config: Config) -> list[Case]:
    subjects = await models.subjects([row.text for row in rows], prior, config)
    return [Case(subject, row.label) for subject, row in zip(subjects, rows, strict=True)]


async def record(
    rows: Sequence[Given], fitted: Fitted, models: Models, index: ExampleIndex, progress: Progress
) -> Recording:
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
    spent = any(tidy(row.text) in fitted.traced_texts for row in kept)
    return Recording(
        "validation" if spent else "recorded",
        fitted.prompts_fingerprint,
        fitted.examples_fingerprint,
        fitted.judge,
        traces,
    )
