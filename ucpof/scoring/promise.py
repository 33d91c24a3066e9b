"""How many of the most confident answers can be accepted under a promised error rate."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from ucpof.scoring.arrays import Bools, Floats, Ints

CONFIDENCE = 0.9

_ERRORS_TO_SURVIVE = 2
_MOST_ANSWERS = 10**8


@dataclass(frozen=True)
class Verdict:
    """`accepted` is 0 where the first test failed. That test saw `errors` among `tested` answers."""

    accepted: int
    tested: int
    errors: int


def holds(errors: int | Ints, answers: int | Ints, max_error: float) -> Bools:
    """Whether the Clopper–Pearson upper bound is at most α: P(Binomial(answers, α) ≤ errors) ≤ 1 - 0.9."""
    return np.asarray(bdtr(errors, answers, max_error) <= 1 - CONFIDENCE)


def answers_needed(max_error: float, errors: int = 0, rate: float = 0.0) -> int | None:
    """About the fewest answers that prove α with `errors` and a share `rate` wrong; None if none do."""
    count = errors + 1
    while not holds(errors + math.ceil(rate * count), count, max_error):
        count += 1 + count // 500
        if count > _MOST_ANSWERS or rate >= max_error:
            return None
    return count


def first_count(confidence: Floats, max_error: float) -> int:
    """Where testing starts, chosen without the labels. `confidence` is in falling order.

    A test of n answers has a power that grows with √n·(α - their error rate). The rate is taken to be
    what their confidence says.
    """
    counts = np.arange(1, len(confidence) + 1)
    power = np.sqrt(counts) * (max_error - np.cumsum(1 - confidence) / counts)
    fewest = min(answers_needed(max_error, _ERRORS_TO_SURVIVE) or len(confidence), len(confidence))
    return fewest + int(power[fewest - 1 :].argmax())


def accept_most_confident(confidence: Floats, wrong: Bools, max_error: float) -> Verdict:
    """Tests from strict to loose and stops at the first failure, so all tests together risk only 10%."""
    order = np.argsort(-confidence, kind="stable")
    ranked, errors = confidence[order], np.cumsum(wrong[order].astype(np.int64))
    grid = np.arange(first_count(ranked, max_error), len(ranked) + 1)
    # A floor cannot part equal confidences, so each count runs on to the last of them.
    counts = np.searchsorted(-ranked, -ranked[grid - 1], side="right")
    passed = int(np.cumprod(holds(errors[counts - 1], counts, max_error)).sum())
    return Verdict(int(counts[passed - 1]) if passed else 0, int(counts[0]), int(errors[counts[0] - 1]))
