"""CaliDist: confidence, scaled down by how much distractors move the answer."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ucpof.scoring.arrays import Bools, Floats

_SCALE = 10
# One δ near 0 gives a λ near 1e10, beside which min-max scaling would turn all others into 0. So the top
# of the scale is this quantile of λ, and at most the λ of an unmoved answer with δ = 0.01.
_TOP_QUANTILE = 0.9
_HIGHEST_TOP = 100.0
_ALPHAS, _BETAS = np.linspace(-5, 5, 101), np.linspace(0.1, 5, 50)


def reliability(confidence: float, distracted: Floats, flipped: Bools) -> float:
    """λ = (1 - μ) / (δ + 1e-10), with μ = mean(cⱼ·[yⱼ ≠ y₀]) and δ = |c₀ - mean cⱼ|."""
    return float((1 - np.mean(distracted * flipped)) / (abs(confidence - distracted.mean()) + 1e-10))


@dataclass(frozen=True)
class CaliDist:
    """λ runs from `low` to `high` on a scale of 0 to 10."""

    low: float
    high: float
    alpha: float
    beta: float

    @classmethod
    def fit(cls, confidence: Floats, reliabilities: Floats, right: Bools) -> Self:
        """The α in -5..5 and β in 0.1..5 with the lowest Brier score."""
        high = min(float(np.quantile(reliabilities, _TOP_QUANTILE)), _HIGHEST_TOP)
        low = float(reliabilities.min()) if reliabilities.min() < high else 0.0
        grid = (cls(low, high, alpha, beta) for alpha in _ALPHAS.tolist() for beta in _BETAS.tolist())
        return min(
            grid, key=lambda each: float(np.mean((each.calibrate(confidence, reliabilities) - right) ** 2))
        )

    def calibrate(self, confidence: Floats, reliabilities: Floats) -> Floats:
        """c₀·sigmoid(β(λ - α)), with λ on the scale."""
        scaled = _SCALE * np.clip((reliabilities - self.low) / max(self.high - self.low, 1e-10), 0, 1)
        return np.asarray(confidence / (1 + np.exp(-self.beta * (scaled - self.alpha))))


def shrink_factor(confidence: Floats, right: Bools) -> float:
    """The one factor of at most 1 with the lowest Brier score: Σ c·[right] / Σ c²."""
    return min(float(confidence @ right / (confidence @ confidence)), 1.0)
