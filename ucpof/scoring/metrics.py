"""How good answers and their confidence are."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import bdtr
from scipy.stats import binomtest, mannwhitneyu

from ucpof.scoring.arrays import Bools, Floats, Ints

_BINS = 10
_RESAMPLES = 500


def wilson(right: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    low, high = binomtest(right, total).proportion_ci(method="wilson")
    return float(low), float(high)


def macro_f1(truth: Ints, answers: Ints) -> float:
    """Over the labels that are answered or true."""
    from sklearn.metrics import f1_score  # `tune` starts without scikit-learn.

    return float(f1_score(truth, answers, average="macro", labels=np.union1d(truth, answers)))


def bootstrap(statistic: Callable[[Ints], float], count: int) -> tuple[float, float]:
    """A seeded 95% interval for a statistic of `count` rows that lies between 0 and 1.

    It is centred on the estimate, because resampling biases macro-F1 low and ECE high.
    """
    generator = np.random.default_rng(0)
    values = np.array([statistic(generator.integers(count, size=count)) for _ in range(_RESAMPLES)])
    low, high = np.quantile(values, [0.025, 0.975]) - np.median(values) + statistic(np.arange(count))
    return max(float(low), 0.0), min(float(high), 1.0)


def macro_f1_interval(truth: Ints, answers: Ints) -> tuple[float, float]:
    """By counting: scikit-learn's checks would take seconds over all the resamples."""
    count = int(max(truth.max(), answers.max())) + 1

    def resampled(rows: Ints) -> float:
        right = np.bincount(truth[rows], truth[rows] == answers[rows], count)
        total = np.bincount(np.append(truth[rows], answers[rows]), minlength=count)
        return float(np.mean(2 * right[total > 0] / total[total > 0]))

    return bootstrap(resampled, len(truth))


def f1_of_sets(truth: Bools, chosen: Bools) -> list[tuple[float, tuple[float, float]]]:
    """Macro-F1 and micro-F1 of indicator matrices, with their intervals. Both are 1 where no label occurs."""
    hits, total = csr_array((truth & chosen).T.astype(np.int8)), csr_array(truth.T.astype(np.int8) + chosen.T)

    def f1(rows: Ints, micro: bool) -> float:
        repeats = np.bincount(rows, minlength=len(truth))
        right, seen = hits @ repeats, total @ repeats
        if not seen.any():
            return 1.0
        return float(2 * (right.sum() / seen.sum() if micro else np.mean(right[seen > 0] / seen[seen > 0])))

    statistics = partial(f1, micro=False), partial(f1, micro=True)
    return [(each(np.arange(len(truth))), bootstrap(each, len(truth))) for each in statistics]


def reliability(confidence: Floats, right: Bools) -> tuple[Ints, Floats, Floats]:
    """The size, mean confidence and accuracy of each of ten equally wide bins that is not empty."""
    bins = np.clip(np.ceil(confidence * _BINS).astype(int) - 1, 0, _BINS - 1)
    sizes = np.bincount(bins)
    used = sizes > 0
    claimed, seen = (np.bincount(bins, each)[used] / sizes[used] for each in (confidence, right))
    return sizes[used], claimed, seen


def ece(confidence: Floats, right: Bools) -> float:
    """Expected calibration error: Σ (bin size / n)·|accuracy - mean confidence|."""
    sizes, claimed, seen = reliability(confidence, right)
    return float(sizes @ np.abs(seen - claimed) / sizes.sum())


def auroc(scores: Floats, positive: Bools) -> float | None:
    """The chance that a positive scores above a negative, a tie counting half. None without both kinds."""
    if positive.all() or not positive.any():
        return None
    return float(mannwhitneyu(scores[positive], scores[~positive])[0] / positive.sum() / (~positive).sum())


MAX_P_VALUE = 0.05


class Changes(NamedTuple):
    """The answers that a second system made right, and wrong."""

    fixed: int
    broken: int

    @classmethod
    def between(cls, right_before: Bools, right_after: Bools) -> "Changes":
        return cls(int((right_after & ~right_before).sum()), int((right_before & ~right_after).sum()))

    @property
    def p_value(self) -> float:
        """The one-sided sign test: P(Binomial(fixed + broken, ½) ≥ fixed)."""
        return float(bdtr(self.broken, self.fixed + self.broken, 0.5)) if self.fixed else 1.0

    @property
    def gains(self) -> bool:
        return self.p_value <= MAX_P_VALUE
