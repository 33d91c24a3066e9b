"""How many of the most confident answers can be accepted under a risk bound: a guaranteed error rate."""

from functools import lru_cache
from itertools import product

import numpy as np
from scipy.special import betainc, betaln, expit, logit

from ucpof.scoring.arrays import Bools, Floats, Ints

CONFIDENCE = 0.9

_ERRORS_TO_SURVIVE = 2
# What a forecast tries: wrong labels as a share of the allowed error rate, and γ.
_NOISE, _SHARPNESS = np.array([0, 0.2, 0.4, 0.6]), (0.7, 1, 1.4, 2, 3, 4)
_COUNTS = np.unique(np.geomspace(1, 10**7, 20_000).astype(np.int64))


def holds(errors: int | Ints, answers: int | Ints, max_error: float) -> Bools:
    """Whether k `errors` in n `answers` prove an error rate of at most α, however often that is asked.

    The evidence is the likelihood ratio (p/α)^k·((1 - p)/(1 - α))^(n - k), averaged over p from 0 to α. If
    the true rate is over α, it ever reaches 10 in at most one growing sample in ten (Ville's inequality).
    It grows with α, so trying several limits adds no risk either.
    """
    a, b = np.add(errors, 1), np.subtract(answers, errors) + 1
    with np.errstate(divide="ignore"):
        integral = betaln(a, b) + np.log(betainc(a, b, max_error))
    evidence = integral - a * np.log(max_error) - (b - 1) * np.log1p(-max_error)
    return np.asarray(evidence >= -np.log(1 - CONFIDENCE))


@lru_cache
def answers_needed(max_error: float, errors: int = 0, rate: float = 0.0) -> int | None:
    """About the fewest answers that prove α with `errors` and a share `rate` wrong; None if none do."""
    wrong = np.minimum(errors + np.ceil(rate * _COUNTS).astype(np.int64), _COUNTS)
    enough = _COUNTS[holds(wrong, _COUNTS, max_error)]
    return int(enough[0]) if len(enough) else None


def outlook(confidence: Floats, wrong: Bools, max_error: float, unseen: int = 0) -> tuple[float, float]:
    """About how many times as many such answers would prove α, perhaps infinitely, and at what error rate."""
    errors = unseen + np.cumsum(wrong[np.argsort(-confidence, kind="stable")])
    counts = {-(-len(errors) * quarters // 4) for quarters in (1, 2, 3, 4)} - {0}
    # Half an error keeps a few answers that were all right from promising too much.
    rates = {count: float(errors[count - 1] + 0.5) / (unseen + count + 1) for count in counts}
    found = (
        ((answers_needed(max_error, rate=rate) or np.inf) / count, rate) for count, rate in rates.items()
    )
    return min(found, default=(np.inf, 1.0))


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
) -> int:
    """How many. Tests from strict to loose and stops at the first failure, so all together risk only 10%.

    An answer's `forecast` must have been made without its label. The bound is about rows, but copies may
    not be independent draws, so it must also hold for the `distinct` rows alone. `unseen` further rows
    could not be measured, and count as accepted errors.
    """
    order = np.argsort(-confidence, kind="stable")
    ranked, wrong = confidence[order], wrong[order]
    distinct = np.ones(len(order), bool) if distinct is None else distinct[order]
    if not distinct.any():
        return 0
    start = np.flatnonzero(distinct)[first_count(forecast[order][distinct], max_error, unseen) - 1]
    # A threshold cannot part equal confidences, so each test runs on to the last of them.
    last = np.searchsorted(-ranked, -ranked[start:], side="right") - 1
    tests = [
        holds(unseen + np.cumsum(wrong & rows)[last], unseen + np.cumsum(rows)[last], max_error)
        for rows in (np.ones_like(distinct), distinct)
    ]
    passed = int(np.cumprod(tests[0] & tests[1]).sum())
    return int(last[passed - 1]) + 1 if passed else 0
