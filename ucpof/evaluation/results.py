"""Gets a classifier's answers for labelled texts, by classifying them or from its traces."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ucpof.classifier import Classifier
from ucpof.data.labels import Label, LabelFinder
from ucpof.data.measurements import FirstPass, PriorResult
from ucpof.data.prediction import Neighbor, Prediction
from ucpof.data.texts import LabelledRow, normalize
from ucpof.errors import InputError, ScoringError
from ucpof.scoring.calibration import label_scores
from ucpof.scoring.penalties import UNPENALISED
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
    def of(cls, truth: Label, first: FirstPass, prediction: Prediction, judge: Scorer) -> Self:
        """A true label that the classifier lacks has no tokens, and counts as long as the answer."""
        labels, reading = judge.labels_of(first), first.reading if first.choices else judge.content_free[0]
        tokens = dict(zip(labels, map(len, reading.labels), strict=True))
        raw = first.shortlist[label_scores(first.reading, False, UNPENALISED).argmax()]
        calibrated, _ = judge.first_answer(first, UNFITTED["last_pass"].first)
        final = tokens[prediction.label]
        return cls(tokens.get(truth, final), tokens[labels[raw]], tokens[labels[calibrated]], final)


@dataclass(frozen=True)
class Answer:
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
    def of(cls, text: str, truth: Label, first: PriorResult, prediction: Prediction, judge: Scorer) -> Self:
        lengths = Lengths.of(truth, first, prediction, judge) if isinstance(first, FirstPass) else None
        prior_label = judge.labels_of(first)[np.argmax(first.prior)]
        return cls(text, truth, prediction, prior_label, prediction.neighbors, lengths)


@dataclass(frozen=True)
class Answers:
    """`labels` are the classifier's own. A replay has no `seconds`. `overlap` counts the examples met."""

    labels: tuple[Label, ...]
    rows: tuple[Answer, ...]
    seconds: float | None = None
    overlap: int = 0

    def confident_mistakes(self) -> list[int]:
        wrong = [at for at, row in enumerate(self.rows) if row.prediction.label != row.truth]
        return sorted(wrong, key=lambda at: -self.rows[at].prediction.confidence)[:MISTAKES_SHOWN]


def replayed(fitted: Fitted) -> Answers:
    recording, judge, rows = fitted.recording, fitted.recording.judge, []
    for trace, prediction in zip(recording.traces, recording.replay(fitted.policy), strict=True):
        row = Answer.of(trace.text, judge.labels_of(trace.first)[trace.label], trace.first, prediction, judge)
        rows.append(replace(row, neighbors=trace.reflection.neighbors if trace.reflection else ()))
    return Answers(() if fitted.multiple_choice else judge.labels, tuple(rows))


async def classified(fitted: Fitted, rows: Sequence[LabelledRow], progress: Progress) -> Answers:
    """Serves every row for real. The time leaves out opening the models."""
    truths = [row.label for row in rows] if fitted.multiple_choice else _truths(fitted, rows)
    overlap = _overlap(fitted, rows)
    async with Classifier(fitted.for_batch(row.text for row in rows)) as classifier:
        labels, runtime = classifier.labels, await classifier._runtime.get()

        async def answer(at: int, row: LabelledRow) -> Answer:
            try:
                first, reflection = await classifier._measure(runtime, row.text, row.choices)
            except ScoringError as error:
                raise ScoringError(f"{row.location}: {error}") from error
            prediction = runtime.judge.predict(first, reflection, fitted.policy)
            return Answer.of(row.text, truths[at], first, prediction, runtime.judge)

        start = time.perf_counter()
        results = in_order(answer, rows, 2 * fitted.config.serving.concurrency)
        done = await collect("Evaluating", results, len(rows), progress)
        answers = Answers(labels, tuple(done), time.perf_counter() - start, overlap)

        for at in answers.confident_mistakes():
            found = await runtime.index.nearest((await runtime.subject(done[at].text)).vector, 3)
            neighbors = tuple(
                Neighbor(example.text, labels[example.label], close) for example, close in found
            )
            done[at] = replace(done[at], neighbors=neighbors)
    return replace(answers, rows=tuple(done))


def _truths(fitted: Fitted, rows: Sequence[LabelledRow]) -> list[Label]:
    """In the classifier's spelling. A label that it lacks stays as given, and its rows count as wrong."""
    finder = LabelFinder(fitted.labels)
    found = [finder.find(row.label) for row in rows]
    if unknown := [row for row, at in zip(rows, found, strict=True) if at is None]:
        first = f"{unknown[0].location} has {unknown[0].label!r}. {finder.hint(unknown[0].label)}"
        if len(unknown) == len(rows):
            raise InputError(f"No row has one of the classifier's labels: {first}")
        logger.warning(
            "%s", f"Rows whose label the classifier lacks count as wrong ({len(unknown):,} in all): {first}"
        )
    return [row.label if at is None else fitted.judge.labels[at] for row, at in zip(rows, found, strict=True)]


def _overlap(fitted: Fitted, rows: Sequence[LabelledRow]) -> int:
    examples = {normalize(example.text).casefold() for example in (*fitted.examples, *fitted.shots)}
    examples |= {text.casefold() for text in fitted.traced_texts}
    if overlap := sum(normalize(row.text).casefold() in examples for row in rows):
        logger.warning(
            "%d of the %d rows overlap the classifier's examples or traces, so the figures flatter it.",
            overlap,
            len(rows),
        )
    return overlap
