"""CaliDist, which scales confidence down by how far distractors move the answer, and its baselines."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ucpof.scoring.arrays import Bools, Floats, Ints

_SCALE = 10
# One δ near 0 would give a λ near 1e10, beside which min-max scaling turns all others into 0. It would also
# make an answer look reliable that flips every time with unchanged confidence.
MIN_SHIFT = 0.02
_ALPHAS, _BETAS = np.linspace(-5, 5, 101), np.linspace(0.1, 5, 50)


def reliability(confidence: float, distracted: Floats, flipped: Bools) -> float:
    """λ = (1 - μ) / (δ + 1e-10), with μ = mean(cⱼ·[yⱼ ≠ y₀]) and δ = |c₀ - mean cⱼ|, but at least 0.02."""
    shift = max(abs(confidence - float(distracted.mean())), MIN_SHIFT)
    return (1 - float(np.mean(distracted * flipped))) / (shift + 1e-10)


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
        high = float(reliabilities.max())
        low = float(reliabilities.min()) if reliabilities.min() < high else 0.0
        scaled = _scaled(reliabilities, low, high)
        losses = [
            np.mean((confidence / (1 + np.exp(-_BETAS[:, None] * (scaled - alpha))) - right) ** 2, axis=1)
            for alpha in _ALPHAS
        ]
        row, column = divmod(int(np.argmin(losses)), len(_BETAS))
        return cls(low, high, float(_ALPHAS[row]), float(_BETAS[column]))

    def calibrate(self, confidence: Floats, reliabilities: Floats) -> Floats:
        """c₀·sigmoid(β(λ - α)), with λ on the scale."""
        scaled = _scaled(reliabilities, self.low, self.high)
        return np.asarray(confidence / (1 + np.exp(-self.beta * (scaled - self.alpha))))


def _scaled(reliabilities: Floats, low: float, high: float) -> Floats:
    return _SCALE * np.clip((reliabilities - low) / max(high - low, 1e-10), 0, 1)


def shrink_factor(confidence: Floats, right: Bools) -> float:
    """The one factor of at most 1 with the lowest Brier score: Σ c·[right] / Σ c²."""
    return min(float(confidence @ right / (confidence @ confidence)), 1.0)


def self_consistency(votes: Ints) -> Floats:
    """n₁ / n. Here and below, `votes` has a row a text, and each label's count among n sampled answers."""
    return np.asarray(votes.max(axis=1) / votes.sum(axis=1))


def first_second_distance(votes: Ints) -> Floats:
    """FSD = (n₁ - n₂) / n."""
    ranked = np.sort(votes, axis=1)
    return np.asarray((ranked[:, -1] - ranked[:, -2]) / votes.sum(axis=1))


def vote_entropy(votes: Ints) -> Floats:
    """1 - H / log(distinct answers), and 1 where all agree."""
    shares = votes / votes.sum(axis=1, keepdims=True)
    entropy = -(shares * np.log(np.where(votes > 0, shares, 1))).sum(axis=1)
    return np.asarray(np.clip(1 - entropy / np.log(np.maximum((votes > 0).sum(axis=1), 2)), 0, 1))
