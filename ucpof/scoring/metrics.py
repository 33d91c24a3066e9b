"""How good answers and their confidence are."""

import math
from collections.abc import Callable

import numpy as np

from ucpof.scoring.arrays import Bools, Floats, Ints

_Z = 1.959964  # All intervals are at 95%.
_BINS = 10
_RESAMPLES = 500


def wilson(right: int, total: int) -> tuple[float, float]:
    """The interval of a share: (k + z²/2 ± z·√(k(n - k)/n + z²/4)) / (n + z²)."""
    centre, spread = right + _Z**2 / 2, _Z * math.sqrt(right * (total - right) / total + _Z**2 / 4)
    return max(0.0, (centre - spread) / (total + _Z**2)), min(1.0, (centre + spread) / (total + _Z**2))


def label_counts(truth: Ints, answers: Ints, labels: int) -> tuple[Ints, Ints, Ints]:
    """For each label: how often it is rightly answered, how often answered, and how often true."""
    right, answered, true = (
        np.bincount(each, minlength=labels) for each in (truth[truth == answers], answers, truth)
    )
    return right, answered, true


def macro_f1(truth: Ints, answers: Ints) -> float:
    """The mean of F1 = 2·right / (answered + true) over the labels that are answered or true."""
    right, answered, true = label_counts(truth, answers, max(truth.max(), answers.max()) + 1)
    seen = answered + true > 0
    return float((2 * right[seen] / (answered + true)[seen]).mean())


def bootstrap(statistic: Callable[[Ints], float], count: int) -> tuple[float, float]:
    """A seeded interval for a statistic of `count` rows that lies between 0 and 1.

    It is centred on the estimate, because resampling biases macro-F1 low and ECE high.
    """
    generator = np.random.default_rng(0)
    values = np.array([statistic(generator.integers(count, size=count)) for _ in range(_RESAMPLES)])
    low, high = np.quantile(values, [0.025, 0.975]) - np.median(values) + statistic(np.arange(count))
    return max(float(low), 0.0), min(float(high), 1.0)


def macro_f1_interval(truth: Ints, answers: Ints) -> tuple[float, float]:
    return bootstrap(lambda rows: macro_f1(truth[rows], answers[rows]), len(truth))


def reliability(confidence: Floats, right: Bools) -> tuple[Ints, Floats, Floats]:
    """The size, mean confidence and accuracy of each of ten equally wide bins that is not empty."""
    bins = np.clip(np.ceil(confidence * _BINS).astype(int) - 1, 0, _BINS - 1)
    sizes = np.bincount(bins)
    used = sizes > 0
    return (
        sizes[used],
        np.bincount(bins, confidence)[used] / sizes[used],
        np.bincount(bins, right)[used] / sizes[used],
    )


def ece(confidence: Floats, right: Bools) -> float:
    """Expected calibration error: Σ (bin size / n)·|accuracy - mean confidence|."""
    sizes, claimed, seen = reliability(confidence, right)
    return float(sizes @ np.abs(seen - claimed) / sizes.sum())


def brier(probabilities: Floats, truth: Ints) -> float:
    """The mean of Σ_y (p(y) - [y is true])², from 0 to 2. A true label without a column has p = 0."""
    known = np.flatnonzero(truth < probabilities.shape[1])
    return float(((probabilities**2).sum() - 2 * probabilities[known, truth[known]].sum()) / len(truth) + 1)


def auroc(scores: Floats, positive: Bools) -> float | None:
    """The chance that a positive scores above a negative, a tie counting half. None without both kinds."""
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    if not len(negatives) or not len(positives):
        return None
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(below.mean() / 2 / len(negatives))
