"""How many of the most confident answers can be accepted under a risk bound: a guaranteed error rate."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import bdtr, expit, logit

from ucpof.scoring.arrays import Bools, Floats, Ints

CONFIDENCE = 0.9

_ERRORS_TO_SURVIVE = 2
# What a forecast tries: wrong labels as a share of the allowed error rate, and γ.
_NOISE, _SHARPNESS = np.array([0, 0.2, 0.4, 0.6]), (0.7, 1, 1.4, 2, 3, 4)
MAX_ANSWERS = 10**8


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
        if count > MAX_ANSWERS or rate >= max_error:
            return None
    return count


def forecast_errors(confidence: Floats, wrong: Bools, others: Floats, max_error: float) -> Floats:
    """The chance of an error at each of the confidences `others`: ε + (1 - ε)·sigmoid(-γ·logit(c)).

    A share ε of wrong labels flattens a fitted confidence, and γ takes that back. Both are fitted on the
    first two arguments by log loss.
    """

    def error_rate(values: Floats, noise: float, sharpness: float) -> Floats:
        return np.asarray(noise + (1 - noise) * expit(-sharpness * logit(np.clip(values, 1e-9, 1 - 1e-9))))

    def log_loss(pair: tuple[float, float]) -> float:
        probabilities = error_rate(confidence, *pair)
        return float(-np.log(np.where(wrong, probabilities, 1 - probabilities) + 1e-12).sum())

    return error_rate(others, *min(product((_NOISE * max_error).tolist(), _SHARPNESS), key=log_loss))


def first_count(forecast: Floats, max_error: float, unseen: int = 0) -> int:
    """Where testing starts. `forecast` has each answer's chance of an error, the most confident first.

    A test of n answers has a power that grows with √n·(α - their error rate).
    """
    counts = np.arange(1, len(forecast) + 1)
    power = np.sqrt(counts) * (max_error - (unseen + np.cumsum(forecast)) / counts)
    fewest = min(answers_needed(max_error, unseen + _ERRORS_TO_SURVIVE) or len(forecast), len(forecast))
    return fewest + int(power[fewest - 1 :].argmax())


def accept_most_confident(
    confidence: Floats,
    wrong: Bools,
    forecast: Floats,
    max_error: float,
    distinct: Bools | None = None,
    unseen: int = 0,
) -> Verdict:
    """Tests from strict to loose and stops at the first failure, so all tests together risk only 10%.

    An answer's `forecast` must have been made without its label. The bound is about rows, but copies may
    not be independent draws, so it must also hold for the `distinct` rows alone. `unseen` further rows
    could not be measured, and count as accepted errors.
    """
    order = np.argsort(-confidence, kind="stable")
    ranked, wrong = confidence[order], wrong[order]
    distinct = np.ones(len(order), bool) if distinct is None else distinct[order]
    start = np.flatnonzero(distinct)[first_count(forecast[order][distinct], max_error, unseen) - 1]
    # A threshold cannot part equal confidences, so each test runs on to the last of them.
    last = np.searchsorted(-ranked, -ranked[start:], side="right") - 1
    tests = [
        (unseen + np.cumsum(wrong & rows)[last], unseen + np.cumsum(rows)[last])
        for rows in (np.ones_like(distinct), distinct)
    ]
    passed = int(np.cumprod(holds(*tests[0], max_error) & holds(*tests[1], max_error)).sum())
    errors, tested = tests[int(holds(*tests[0], max_error)[0])]
    return Verdict(int(last[passed - 1]) + 1 if passed else 0, int(tested[0]), int(errors[0]))
