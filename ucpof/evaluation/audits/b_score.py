"""The B-score audit: each label's bias, and verification with and without it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ucpof.data.labels import Label
from ucpof.data.texts import Item
from ucpof.evaluation.audits.rows import AuditRows
from ucpof.inference.pipeline import Pipeline
from ucpof.llm.audits.b_score import Verifier
from ucpof.llm.audits.trials import BScoreSampler
from ucpof.scoring.arrays import Bools, Floats, Ints
from ucpof.scoring.metrics import wilson
from ucpof.system.concurrency import in_order
from ucpof.system.progress import Progress, collect

# A label is favoured where its mean B is both large enough to matter and too large for chance.
MIN_BIAS = 0.05
_STANDARD_ERRORS = 3
MIN_TEXTS = 5


@dataclass(frozen=True)
class LabelBias:
    """The mean B over the `texts` for which the label was an option."""

    label: Label
    texts: int
    b_score: float
    standard_error: float | None
    favoured: bool


@dataclass(frozen=True)
class Verification:
    """`accuracy` is the share of answers that were accepted and right, or rejected and wrong."""

    method: str
    accuracy: float
    accuracy_interval: tuple[float, float]
    accepted: float
    accepted_error: float | None


@dataclass(frozen=True)
class BScoreAudit:
    """An answer is verified with at least `least_confidence` and at most `most_b_score`."""

    texts: int
    least_confidence: float
    most_b_score: float
    labels: tuple[LabelBias, ...]
    methods: tuple[Verification, ...]


async def run(pipeline: Pipeline, rows: AuditRows, progress: Progress) -> tuple[BScoreAudit, Verifier]:
    model, sampler = pipeline.model, BScoreSampler(await pipeline.passes(), pipeline.limiter)
    await sampler.check()

    async def measure(_: int, text: str) -> tuple[dict[int, float], float]:
        prediction = (await pipeline.run(Item(text))).prediction
        return await sampler.b_scores(text, prediction), prediction.confidence

    # The local engine caches one conversation, so several at once would each be run anew at every turn.
    at_once = min(model.config.serving.max_pending, 8) if model.config.model.url else 1
    measured = await collect("Auditing", in_order(measure, rows.texts, at_once), len(rows.texts), progress)

    found, confidences = [scores for scores, _ in measured], [each for _, each in measured]
    answers, b_score = map(np.array, zip(*(next(iter(each.items())) for each in found), strict=True))
    confidence, right = np.array(confidences), answers == rows.truth

    def fit(some: Ints, by_confidence: bool = True, by_b_score: bool = True) -> Verifier:
        return Verifier.fit(
            confidence[some] if by_confidence else None, b_score[some] if by_b_score else None, right[some]
        )

    def verify(method: str, *signals: bool) -> Verification:
        accepted = rows.held_out(
            lambda some, apply: fit(some, *signals).accepts(confidence[apply], b_score[apply])
        )
        return _score(method, accepted, right[: rows.reported])

    verifier = fit(rows.fitting)
    methods = (
        verify("confidence and B-score", True, True),
        verify("confidence alone", True, False),
        verify("B-score alone", False, True),
        verify("accept all", False, False),
    )
    labels = _biases(found[: rows.reported], model.scorer.labels)
    return BScoreAudit(rows.reported, verifier.confidence, verifier.b_score, labels, methods), verifier


def _biases(found: Sequence[Mapping[int, float]], labels: Sequence[Label]) -> tuple[LabelBias, ...]:
    """The most favoured first."""
    by_label: dict[int, list[float]] = {}
    for scores in found:
        for label, score in scores.items():
            by_label.setdefault(label, []).append(score)
    biases = (_bias(labels[label], np.array(scores)) for label, scores in by_label.items())
    return tuple(sorted(biases, key=lambda bias: (not bias.favoured, -bias.b_score)))


def _bias(label: Label, scores: Floats) -> LabelBias:
    mean = float(scores.mean())
    error = float(scores.std(ddof=1) / np.sqrt(len(scores))) if len(scores) >= MIN_TEXTS else None
    favoured = error is not None and mean > max(MIN_BIAS, _STANDARD_ERRORS * error)
    return LabelBias(label, len(scores), mean, error, favoured)


def _score(method: str, accepted: Bools, right: Bools) -> Verification:
    agreed = int((accepted == right).sum())
    error = float((~right[accepted]).mean()) if accepted.any() else None
    return Verification(
        method, agreed / len(right), wilson(agreed, len(right)), float(accepted.mean()), error
    )


async def verified(pipeline: Pipeline, item: Item, saved: Mapping[str, float]) -> bool:
    verifier, prediction = Verifier(**saved), (await pipeline.run(item)).prediction
    if prediction.confidence < verifier.confidence:
        return False
    sampler = BScoreSampler(await pipeline.passes(), pipeline.limiter)
    return next(iter((await sampler.b_scores(item.text, prediction)).values())) <= verifier.b_score
