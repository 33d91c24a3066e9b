"""Gets a classifier's answers for labelled texts, by classifying them or from its traces."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self, cast

from ucpof.data.counting import as_counted
from ucpof.data.groups import Groups
from ucpof.data.labels import NO_LABEL, Label, Target, as_label
from ucpof.data.measurements import FirstPass, HeadResult
from ucpof.data.prediction import Neighbor, Prediction, answer_of
from ucpof.data.texts import LabelledRow, text_hash
from ucpof.errors import ScoringError
from ucpof.inference.pipeline import Pipeline
from ucpof.model.neighbors import as_neighbors
from ucpof.model.scorer import Rules, Scorer
from ucpof.system.concurrency import Lazy, in_order
from ucpof.system.progress import Progress, collect
from ucpof.training.fitted import Fitted

if TYPE_CHECKING:
    from ucpof.llm.scorer import LlmScorer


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
    def of(cls, truth: Target, first: FirstPass, prediction: Prediction, scorer: "LlmScorer") -> Self:
        """A true label that the classifier lacks has no tokens, and counts as long as the answer."""
        labels, logprobs = (
            scorer.labels_of(first),
            scorer.content_free[0] if scorer.task.shares_labels else first.logprobs,
        )
        tokens = dict(zip(labels, map(len, logprobs.labels), strict=True))
        raw, calibrated = scorer.own_picks(first)
        final = tokens.get(prediction.label, tokens[labels[calibrated]])
        return cls(tokens.get(as_label(truth), final), tokens[labels[raw]], tokens[labels[calibrated]], final)


@dataclass(frozen=True)
class RowResult:
    """A row's prediction, and those that it would get `by_head` alone and `at_first`, before reflection.

    `neighbors` are there for at least the most confident mistakes, also where those did not reflect.
    A text that the model never read has no `lengths`. One that is taken to be `out_of_scope` abstains at any
    confidence. A `fresh` one is new to the classifier, and so can be evidence for a bound.
    """

    text: str
    truth: Target
    prediction: Prediction
    by_head: Prediction
    at_first: Prediction
    neighbors: tuple[Neighbor, ...]
    lengths: Lengths | None
    out_of_scope: bool = False
    fresh: bool = False

    @classmethod
    def of(
        cls, text: str, truth: Target, first: HeadResult, prediction: Prediction, scorer: Scorer, rules: Rules
    ) -> Self:
        by_head, lengths = prediction, None
        if prediction.uncertainty is not None:
            [by_head] = scorer.predict_by_head([first], rules.calibration)
        at_first = scorer.predict(first, None, rules) if prediction.reflected else prediction
        with_llm = cast("LlmScorer", scorer)
        if isinstance(first, FirstPass) and scorer.task.has_one_answer and with_llm.knows_lengths:
            lengths = Lengths.of(truth, first, prediction, with_llm)
        outside = prediction.abstention_reason in ("fits_no_label", "unreadable")
        return cls(text, truth, prediction, by_head, at_first, prediction.neighbors, lengths, outside)

    @property
    def answer(self) -> Target:
        """The best guess."""
        return answer_of(self.prediction)


@dataclass(frozen=True)
class Results:
    """`labels` are the classifier's own. A replay has no `seconds`. `overlap` counts the examples met."""

    labels: tuple[Label, ...]
    rows: tuple[RowResult, ...]
    seconds: float | None = None
    overlap: int = 0
    replayed: bool = False
    groups: Groups = field(default_factory=dict)

    def counted(self, predictions: Sequence[Prediction]) -> list[Target]:
        """What is compared with the truths, for a prediction a row."""
        truths, abstained = [row.truth for row in self.rows], (each.abstained for each in predictions)
        return as_counted(truths, map(answer_of, predictions), abstained, NO_LABEL)

    def confident_mistakes(self) -> list[int]:
        answers = self.counted([row.prediction for row in self.rows])
        wrong = [at for at, row in enumerate(self.rows) if answers[at] != row.truth]
        return sorted(wrong, key=lambda at: -self.rows[at].prediction.confidence)[:MISTAKES_SHOWN]


def replayed(fitted: Fitted) -> Results:
    trace_set, scorer, rows = fitted.trace_set, fitted.trace_set.scorer, []
    for trace, prediction in zip(trace_set.traces, trace_set.replay(fitted.rules), strict=True):
        row = RowResult.of(trace.text, trace_set.target(trace), trace.first, prediction, scorer, fitted.rules)
        rows.append(replace(row, neighbors=trace.reflection.neighbors if trace.reflection else ()))
    return Results(scorer.labels, tuple(rows), replayed=True, groups=fitted.model.groups)


async def served(
    fitted: Fitted, models: Lazy[Pipeline], rows: Sequence[LabelledRow], progress: Progress
) -> Results:
    """Classifies every row for real, once all are checked. The time leaves out opening the models."""
    truths = await asyncio.to_thread(fitted.task.targets, fitted.labels, rows)
    overlap, fresh = await asyncio.to_thread(_overlap, fitted, rows)
    batch = (await asyncio.to_thread(fitted.for_batch, (row.text for row in rows))).batch
    pipeline = await (await models.get()).calibrated_on(batch)

    async def answer(at: int, row: LabelledRow) -> RowResult:
        try:
            result = await pipeline.run(row.item)
        except ScoringError as error:
            raise ScoringError(f"{row.location}: {error}") from error
        found = RowResult.of(
            row.text, truths[at], result.first, result.prediction, pipeline.model.scorer, fitted.rules
        )
        return replace(found, fresh=fresh[at])

    start = time.perf_counter() - pipeline.language_model.seconds
    results = in_order(answer, rows, 2 * fitted.config.serving.concurrency)
    done = await collect("Evaluating", results, len(rows), progress)
    seconds = time.perf_counter() - pipeline.language_model.seconds - start
    answers = Results(fitted.model.scorer.labels, tuple(done), seconds, overlap, groups=fitted.model.groups)

    for at in answers.confident_mistakes():
        found = await pipeline.index.nearest((await pipeline.query(rows[at].item)).vector, 3)
        done[at] = replace(done[at], neighbors=as_neighbors(found, fitted.labels, fitted.task))
    return replace(answers, rows=tuple(done))


def _overlap(fitted: Fitted, rows: Sequence[LabelledRow]) -> tuple[int, list[bool]]:
    """How many rows are labelled texts that the classifier has met, and which rows it has not met at all."""
    texts = (*(shot.text for shot in fitted.data.shots), *fitted.traced_texts)
    labelled = fitted.data.learnt.union(map(text_hash, texts), fitted.trace_set.hashes)
    keys = [text_hash(row.text) for row in rows]
    if overlap := sum(key in labelled for key in keys):
        words = (
            "%d of the %d rows overlap the classifier's examples or measured rows, so the metrics flatter it."
        )
        logger.warning(words, overlap, len(rows))
    return overlap, [key not in labelled and key not in fitted.seen for key in keys]
