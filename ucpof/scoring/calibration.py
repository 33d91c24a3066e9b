"""What turns a head's probabilities into an answer with an honest confidence, or into an abstention."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat
from scipy.optimize import minimize, minimize_scalar

from ucpof.scoring.arrays import Bools, Floats, Ints, log_sum_exp
from ucpof.scoring.decision import NO_FIT, Cutoff, Decision, pick

# With fewer measured rows, fitted values would mostly follow chance.
MIN_TRACES = 20
# The centroid similarity by which heads and traces of earlier formats say that a text fits no label.
OUT_OF_SCOPE = -1.0
# Keeps a few rows, or rows that are all right, from driving the temperature to zero.
_TEMPERATURE_SHRINKAGE, _OFFSET_SHRINKAGE = 2.0, 0.5
_REASONS = np.array(["", "unsure", "fits_no_label", "unreadable"])  # A later one goes before an earlier.
# Unusual is so many times as far under the median as the 10th percentile: 0.3% of a normal curve.
_REACH, _MIN_SPREAD = 2.15, 0.01


def least_usual(low: float, middle: float) -> float:
    """The similarity under which a text is unlike the examples, from its 10th and 50th percentiles."""
    return float(middle - _REACH * max(middle - low, _MIN_SPREAD))


@dataclass(frozen=True)
class Abstention:
    """An answer is accepted when it reaches both thresholds."""

    confidence: float
    centroid_similarity: float

    def abstains(self, confidence: Floats, centroid_similarity: Floats) -> Bools:
        return (confidence < self.confidence) | (centroid_similarity < self.centroid_similarity)


ABSTAIN_ALWAYS = Abstention(confidence=2.0, centroid_similarity=-2.0)


@dataclass(frozen=True)
class Calibration:
    """`temperature` is for the answers that the head gives alone. Only multi-label has a `cutoff`.

    `measured` says that enough rows stand behind the confidence for it to be called calibrated.
    """

    temperature: PositiveFloat = 1.0
    cutoff: Cutoff | None = None
    abstention: Abstention | None = None
    measured: bool = False

    def reasons(self, decision: Decision, centroid_similarity: Floats, unreadable: Bools) -> NDArray[np.str_]:
        """Each text's reason to abstain, or "" if it is accepted. Only `unsure` depends on the rule."""
        rule = self.abstention
        fits_none = (decision.answers == NO_FIT) | (centroid_similarity == OUT_OF_SCOPE)
        unsure = rule.abstains(decision.confidence, centroid_similarity) if rule else False
        return np.asarray(_REASONS[np.maximum(np.maximum(3 * unreadable, 2 * fits_none), unsure)])


def fit_temperature(scores: Floats, truth: Ints) -> float:
    """The T that minimises Σ -log softmax(scores / T)[truth] + shrinkage·(ln T)²."""
    scores, truth = scores[truth >= 0], truth[truth >= 0]
    if not len(truth):
        return 1.0

    def loss(log_temperature: float) -> float:
        scaled = scores / np.exp(log_temperature)
        penalty = _TEMPERATURE_SHRINKAGE * log_temperature**2
        return float(log_sum_exp(scaled).sum() - pick(scaled, truth).sum() + penalty)

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))


def fit_temperature_and_offset(scores: Floats, truth: Ints) -> tuple[float, float]:
    """As `fit_temperature`, with an offset b on the last class after T, at a cost of shrinkage·b²."""
    last = np.arange(scores.shape[1]) == scores.shape[1] - 1

    def loss(values: Floats) -> float:
        scaled = scores / np.exp(values[0]) + values[1] * last
        penalty = values**2 @ [_TEMPERATURE_SHRINKAGE, _OFFSET_SHRINKAGE]
        return float(log_sum_exp(scaled).sum() - pick(scaled, truth).sum() + penalty)

    log_temperature, offset = minimize(loss, np.zeros(2), bounds=[(-3, 3), (-10, 10)]).x
    return float(np.exp(log_temperature)), float(offset)
