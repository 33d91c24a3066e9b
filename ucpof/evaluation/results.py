"""Gets a classifier's answers for labelled texts, by classifying them or from its traces."""

import logging
import time
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ucpof.backends import OpenBackend, open_backend
from ucpof.data.labels import Label
from ucpof.data.measurements import FirstPass, PriorResult
from ucpof.data.prediction import Neighbor, Prediction
from ucpof.data.texts import LabelledRow, normalize
from ucpof.errors import ScoringError
from ucpof.inference.passes import as_neighbors
from ucpof.inference.pipeline import Pipeline
from ucpof.scoring.calibration import UNPENALISED, label_scores
from ucpof.scoring.policy import UNFITTED
from ucpof.state.fitted import Fitted
from ucpof.state.scorer import Scorer
from ucpof.system.concurrency import in_order
from ucpof.system.progress import Progress, collect

logger = logging.getLogger(__name__)

MISTAKES_SHOWN = 12


@dataclass(frozen=True)
class Lengths:
    """In tokens: the true label, the first pass's pick before and after calibration, and the answer."""

    true: int
    raw: int
    calibrated: int
    final: int

    @classmethod
    def of(cls, truth: Label, first: FirstPass, prediction: Prediction, scorer: Scorer) -> Self:
        """A true label that the classifier lacks has no tokens, and counts as long as the answer."""
        labels, logprobs = (
            scorer.labels_of(first),
            scorer.content_free[0] if scorer.task.shares_labels else first.logprobs,
        )
        tokens = dict(zip(labels, map(len, logprobs.labels), strict=True))
        raw = first.shortlist[label_scores(first.logprobs, False, UNPENALISED).argmax()]
        calibrated, _ = scorer.first_answer(first, UNFITTED["last_pass"].first)
        final = tokens[prediction.label]
        return cls(tokens.get(truth, final), tokens[labels[raw]], tokens[labels[calibrated]], final)


@dataclass(frozen=True)
class RowResult:
    """`neighbors` are there for at least the most confident mistakes, also where those did not reflect.

    A text that the model never read has no `lengths`.
    """

    text: str
    truth: Label
    prediction: Prediction
    prior_label: Label
    neighbors: tuple[Neighbor, ...]
    lengths: Lengths | None

    @classmethod
    def of(cls, text: str, truth: Label, first: PriorResult, prediction: Prediction, scorer: Scorer) -> Self:
        lengths = Lengths.of(truth, first, prediction, scorer) if isinstance(first, FirstPass) else None
        prior_label = scorer.labels_of(first)[int(np.argmax(first.prior))]
        return cls(text, truth, prediction, prior_label, prediction.neighbors, lengths)


@dataclass(frozen=True)
class Results:
    """`labels` are the classifier's own. A replay has no `seconds`. `overlap` counts the examples met."""

    labels: tuple[Label, ...]
    rows: tuple[RowResult, ...]
    seconds: float | None = None
    overlap: int = 0

    def confident_mistakes(self) -> list[int]:
        wrong = [at for at, row in enumerate(self.rows) if row.prediction.label != row.truth]
        return sorted(wrong, key=lambda at: -self.rows[at].prediction.confidence)[:MISTAKES_SHOWN]


def replayed(fitted: Fitted) -> Results:
    trace_set, scorer, rows = fitted.trace_set, fitted.trace_set.scorer, []
    for trace, prediction in zip(trace_set.traces, trace_set.replay(fitted.policy), strict=True):
        row = RowResult.of(trace.text, trace_set.target(trace), trace.first, prediction, scorer)
        rows.append(replace(row, neighbors=trace.reflection.neighbors if trace.reflection else ()))
    return Results(scorer.labels, tuple(rows))


async def classified(
    fitted: Fitted, rows: Sequence[LabelledRow], progress: Progress, open_backend: OpenBackend = open_backend
) -> Results:
    """Serves every row for real. The time leaves out opening the models."""
    truths = fitted.task.targets(fitted.labels, rows)
    overlap = _overlap(fitted, rows)
    async with aclosing(
        await Pipeline.open(fitted.for_batch(row.text for row in rows), open_backend)
    ) as pipeline:

        async def answer(at: int, row: LabelledRow) -> RowResult:
            try:
                result = await pipeline.run(row.item)
            except ScoringError as error:
                raise ScoringError(f"{row.location}: {error}") from error
            return RowResult.of(row.text, truths[at], result.first, result.prediction, pipeline.scorer)

        start = time.perf_counter()
        loading = pipeline.language_model.seconds
        results = in_order(answer, rows, 2 * fitted.config.serving.concurrency)
        done = await collect("Evaluating", results, len(rows), progress)
        answers = Results(
            fitted.scorer.labels,
            tuple(done),
            time.perf_counter() - start - pipeline.language_model.seconds + loading,
            overlap,
        )

        for at in answers.confident_mistakes():
            found = await pipeline.index.nearest((await pipeline.query(rows[at].item)).vector, 3)
            done[at] = replace(done[at], neighbors=as_neighbors(found, fitted.labels))
    return replace(answers, rows=tuple(done))


def _overlap(fitted: Fitted, rows: Sequence[LabelledRow]) -> int:
    examples = {normalize(example.text).casefold() for example in (*fitted.examples, *fitted.shots)}
    examples |= {text.casefold() for text in fitted.traced_texts}
    if overlap := sum(normalize(row.text).casefold() in examples for row in rows):
        words = "%d of the %d rows overlap the classifier's examples or traces, so the metrics flatter it."
        logger.warning(words, overlap, len(rows))
    return overlap
