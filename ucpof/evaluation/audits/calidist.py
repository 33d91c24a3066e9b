"""The CaliDist audit: fits α and β, and sets the result beside other ways to get a confidence."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ucpof.data.measurements import FirstPass
from ucpof.data.texts import Item
from ucpof.evaluation.audits.rows import AuditRows
from ucpof.inference.pipeline import Pipeline, Result
from ucpof.llm.audits.calidist import (
    CaliDist,
    first_second_distance,
    self_consistency,
    shrink_factor,
    vote_entropy,
)
from ucpof.llm.audits.distractors import STYLES, Distraction, distract
from ucpof.scoring import metrics
from ucpof.scoring.arrays import Bools, Floats, Ints, softmax
from ucpof.scoring.calibration import fit_temperature
from ucpof.scoring.decision import pick
from ucpof.system.concurrency import in_order
from ucpof.system.progress import Progress, collect

_SAMPLED_ANSWERS = 15
_BY_VOTES: dict[str, Callable[[Ints], Floats]] = {
    "self-consistency": self_consistency,
    "entropy": vote_entropy,
    "FSD": first_second_distance,
}


@dataclass(frozen=True)
class Confidence:
    """One way to get a confidence. `bins` has the size, mean confidence and accuracy of each of ECE's."""

    method: str
    accuracy: float
    ece: float
    ece_interval: tuple[float, float]
    brier: float
    brier_interval: tuple[float, float]
    auroc: float | None
    bins: tuple[tuple[int, float, float], ...]


@dataclass(frozen=True)
class CaliDistAudit:
    """`flip_rates` has, for each style, the share of distractors that changed the answer."""

    texts: int
    alpha: float
    beta: float
    flip_rates: dict[str, float]
    methods: tuple[Confidence, ...]


async def distraction(pipeline: Pipeline, result: Result) -> Distraction:
    _, query, first, reflection = result
    if not ((llm := pipeline.model.llm) and isinstance(first, FirstPass)):
        return Distraction.of_head(np.array(first.prior))
    passes, context = await pipeline.passes(), await pipeline.retrieve(query, first)
    async with pipeline.limiter.slot():
        return await distract(passes, llm, context, first, reflection)


async def run(pipeline: Pipeline, rows: AuditRows, progress: Progress) -> tuple[CaliDistAudit, CaliDist]:
    async def measure(_: int, text: str) -> tuple[Distraction, float]:
        result = await pipeline.run(Item(text))
        return await distraction(pipeline, result), result.prediction.confidence

    results = in_order(measure, rows.texts, pipeline.model.config.serving.concurrency)
    measured = await collect("Auditing", results, len(rows.texts), progress)

    found, defaults = [each for each, _ in measured], [each for _, each in measured]
    right = np.array([each.answer for each in found]) == rows.truth
    confidence, reliability = np.array([(each.confidence, each.reliability()) for each in found]).T
    calidist = CaliDist.fit(confidence[rows.fitting], reliability[rows.fitting], right[rows.fitting])
    flips = np.mean([each.flipped.mean(axis=1) for each in found[: rows.reported]], axis=0).tolist()
    methods = tuple(_score(*method) for method in _methods(found, np.array(defaults), rows))
    flip_rates = dict(zip(STYLES, flips, strict=True))
    return CaliDistAudit(rows.reported, calidist.alpha, calidist.beta, flip_rates, methods), calidist


def _methods(
    found: list[Distraction], defaults: Floats, rows: AuditRows
) -> Iterator[tuple[str, Floats, Bools]]:
    """Each method's name, and for the reported rows its confidence and whether its answer is right."""
    answers = np.array([each.answer for each in found])
    probabilities = np.array([each.probabilities for each in found])
    confidence, right = pick(probabilities, answers), answers == rows.truth
    logs = np.log(np.maximum(probabilities, 1e-300))

    def by_distractors(styles: slice | int) -> Callable[[Ints, Ints], Floats]:
        reliability = np.array([each.reliability(styles) for each in found])

        def predict(fit: Ints, apply: Ints) -> Floats:
            calidist = CaliDist.fit(confidence[fit], reliability[fit], right[fit])
            return calidist.calibrate(confidence[apply], reliability[apply])

        return predict

    def by_temperature(fit: Ints, apply: Ints) -> Floats:
        return pick(softmax(logs[apply] / fit_temperature(logs[fit], rows.truth[fit])), answers[apply])

    fitted_methods: dict[str, Callable[[Ints, Ints], Floats]] = {
        "CaliDist": by_distractors(slice(None)),
        **{f"CaliDist, {style} only": by_distractors(at) for at, style in enumerate(STYLES)},
        "no calibration": lambda _, apply: confidence[apply],
        "default confidence": lambda _, apply: defaults[apply],
        "constant shrink": lambda fit, apply: confidence[apply] * shrink_factor(confidence[fit], right[fit]),
        "temperature scaling": by_temperature,
    }
    for name, predict in fitted_methods.items():
        yield name, rows.held_out(predict), right[: rows.reported]

    # The whole distribution is known, so drawing from it takes the place of asking again and again.
    shares = probabilities[: rows.reported] / probabilities[: rows.reported].sum(axis=1, keepdims=True)
    drawn = np.random.default_rng(rows.seed).multinomial(_SAMPLED_ANSWERS, shares)
    for name, formula in _BY_VOTES.items():
        yield name, formula(drawn), (drawn + shares).argmax(axis=1) == rows.truth[: rows.reported]


def _score(method: str, confidence: Floats, right: Bools) -> Confidence:
    errors = (confidence - right) ** 2
    return Confidence(
        method=method,
        accuracy=float(right.mean()),
        ece=metrics.ece(confidence, right),
        ece_interval=metrics.bootstrap(lambda some: metrics.ece(confidence[some], right[some]), len(right)),
        brier=float(errors.mean()),
        brier_interval=metrics.bootstrap(lambda some: float(errors[some].mean()), len(right)),
        auroc=metrics.auroc(confidence, right),
        bins=tuple(zip(*(column.tolist() for column in metrics.reliability(confidence, right)), strict=True)),
    )


async def audited_confidence(pipeline: Pipeline, item: Item, saved: Mapping[str, float]) -> float:
    found = await distraction(pipeline, await pipeline.run(item))
    return float(CaliDist(**saved).calibrate(np.array(found.confidence), np.array(found.reliability())))
