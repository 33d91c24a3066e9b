"""The rules that set the two thresholds: the gate's on LSFU, and the fast lane's on the prior."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from ucpof.llm.gate import ALWAYS, NEVER
from ucpof.llm.policy import Outcomes
from ucpof.scoring.arrays import Bools, Floats, Ints
from ucpof.scoring.decision import Decision

MAX_P_VALUE = 0.05
# The default rule gives up at most this share of reflection's gain, or this much accuracy if that is more.
_GAIN_GIVEN_UP = 0.1
_ACCURACY_GIVEN_UP = 0.0025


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


def above(uncertainty: Floats, count: int) -> float:
    """A threshold that the `count` highest values exceed, halfway to the next to be safe from rounding."""
    if count == 0:
        return NEVER
    lowest = np.sort(uncertainty)[-count]
    lower = uncertainty[uncertainty < lowest]
    return float(lowest + lower.max()) / 2 if len(lower) else ALWAYS


def by_trigger_rate(uncertainty: Floats, rate: float) -> float:
    return above(uncertainty, round(rate * len(uncertainty)))


def by_error_coverage(outcomes: Outcomes, truth: Ints, coverage: float) -> float:
    """The (1 - c) quantile of LSFU over first-pass errors.

    Of n errors, the k highest hold k / (n + 1) of future ones on average, so k = ⌈c·(n + 1)⌉.
    """
    errors = np.sort(outcomes.uncertainty[outcomes.first.answers != truth])
    count = min(math.ceil(coverage * (len(errors) + 1) - 1e-9), len(errors))
    return above(outcomes.uncertainty, int((outcomes.uncertainty >= errors[-count]).sum()) if count else 0)


def gains(cheap: Decision, expensive: Decision, truth: Ints) -> Floats:
    """What each text gains by the expensive decision, as the mean of two estimates.

    Whether it was fixed or broken is noisy on few traces. p(new answer) - p(old answer), under the
    expensive decision, is steady but trusts the weights.
    """
    seen = (expensive.answers == truth).astype(float) - (cheap.answers == truth)
    return np.asarray((seen + expensive.confidence - expensive.probability_of(cheap.answers)) / 2)


def by_gain(outcomes: Outcomes, truth: Ints) -> float:
    """The cheapest threshold that keeps what reflection gains, if that gain is more than chance."""
    order = np.argsort(-outcomes.uncertainty, kind="stable")
    kept = np.append(0, np.cumsum(gains(outcomes.first, outcomes.reflected, truth)[order])) / len(truth)
    enough = kept.max() - max(_GAIN_GIVEN_UP * kept.max(), _ACCURACY_GIVEN_UP)
    threshold = above(outcomes.uncertainty, int(np.argmax(kept >= enough)))
    changes = Changes.between(outcomes.first.answers == truth, outcomes.at(threshold).answers == truth)
    return threshold if changes.gains else NEVER


# The threshold stops just short of the losses that the traces happen to show, so new texts lose more.
_SHARE_USED = 0.5
# A prior that is likelier wrong than right is not sure, even where the traces show no gain from the model.
MIN_FAST_LANE_THRESHOLD = 0.5


def fast_lane_threshold(alone: Decision, full: Decision, truth: Ints, max_loss: float) -> float | None:
    """The lowest threshold on the prior's confidence above which the model never gains more than is allowed.

    `alone` has the prior's answers, and `full` those with the model.
    None where even the surest text needs it.
    """
    order = np.argsort(-alone.confidence, kind="stable")
    sure, lost = alone.confidence[order], np.cumsum(gains(alone, full, truth)[order]) / len(truth)
    too_expensive = np.flatnonzero(lost > _SHARE_USED * max_loss)
    if not len(too_expensive):  # A little under the last, so that rounding cannot matter.
        return max(float(sure[-1]) - 1e-4, MIN_FAST_LANE_THRESHOLD)
    surer = sure[sure > sure[too_expensive[0]]]
    return max(float(surer[-1] + sure[too_expensive[0]]) / 2, MIN_FAST_LANE_THRESHOLD) if len(surer) else None
