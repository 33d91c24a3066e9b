"""B-score, and verifying answers with it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ucpof.scoring.arrays import Bools, Floats

_CUTS = 100


def b_scores(single: Floats, multi: Floats) -> Floats:
    """B(a) = P_single(a) - P_multi(a). Each has a row a trial, with the probability of every option."""
    return np.asarray(single.mean(axis=0) - multi.mean(axis=0))


@dataclass(frozen=True)
class Verifier:
    """Accepts an answer when its confidence ≥ t₁ and its B ≤ t₂. The defaults accept every answer."""

    confidence: float = 0.0
    b_score: float = 1.0

    @classmethod
    def fit(cls, confidence: Floats | None, b_score: Floats | None, right: Bools) -> Self:
        """The thresholds that most often accept a right answer or reject a wrong one; of equals, the loosest.

        A signal that is None is not used.
        """
        lower_bounds = np.array([0.0] if confidence is None else [0.0, *_cuts(confidence), 2.0])
        upper_bounds = np.array([1.0] if b_score is None else [1.0, *_cuts(b_score)[::-1], -2.0])
        sure = (np.zeros(len(right)) if confidence is None else confidence) >= lower_bounds[:, None]
        unbiased = (np.zeros(len(right)) if b_score is None else b_score) <= upper_bounds[:, None]
        gains = (unbiased * np.where(right, 1, -1)) @ sure.T
        upper, lower = np.unravel_index(gains.argmax(), gains.shape)
        return cls(float(lower_bounds[lower]), float(upper_bounds[upper]))

    def accepts(self, confidence: Floats, b_score: Floats) -> Bools:
        return (confidence >= self.confidence) & (b_score <= self.b_score)


def _cuts(values: Floats) -> list[float]:
    """Points halfway between neighboring values, in rising order; about `_CUTS` at most."""
    distinct = np.unique(values)
    return list((distinct[1:] + distinct[:-1])[:: 1 + len(distinct) // _CUTS] / 2)
