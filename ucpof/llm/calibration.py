"""A label's score under a length penalty, and its calibration: ncc(y) = log s(y|x) - κ·log b(y)."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from ucpof.config.methods import MEAN, Form, Penalty
from ucpof.scoring.arrays import Floats, log_sum_exp
from ucpof.scoring.logprobs import LabelLogprobs

# The piecewise form is the mean up to this many tokens, and a power law from there.
_KNEE = 3
_EXPONENTS = tuple(tenths / 10 for tenths in range(21))

# Each form's f(T, α), and the values of α that fitting tries.
FORMS: dict[Form, tuple[Callable[[Floats, float], Floats], tuple[float, ...]]] = {
    "none": (lambda tokens, _: np.ones_like(tokens), ()),
    "mean": (lambda tokens, _: tokens, ()),
    "power": (lambda tokens, alpha: tokens**alpha, _EXPONENTS),
    "gnmt": (lambda tokens, alpha: ((5 + tokens) / 6) ** alpha, _EXPONENTS),
    "linear": (lambda tokens, alpha: alpha + tokens, (0, 0.25, 0.5, 1, 1.5, 2, 3, 5, 7, 10)),
    "log": (lambda tokens, alpha: np.log1p(tokens) ** alpha, _EXPONENTS),
    "piecewise": (
        lambda tokens, alpha: np.where(tokens <= _KNEE, tokens, _KNEE * (tokens / _KNEE) ** alpha),
        _EXPONENTS,
    ),
}


def label_scores(logprobs: LabelLogprobs, end_token: bool, penalty: Penalty = MEAN) -> Floats:
    """log s(y|x) = log P(y) / f(T) for y's T tokens, the end token among them if `end_token`."""
    totals = np.array([sum(tokens) for tokens in logprobs.labels])
    lengths = np.array([len(tokens) for tokens in logprobs.labels], np.float64)
    if end_token:
        totals, lengths = totals + logprobs.ends, lengths + penalty.counts_end
    return np.asarray(totals / FORMS[penalty.form][0](lengths, penalty.alpha))


def baseline(probes: Sequence[LabelLogprobs], end_token: bool, penalty: Penalty = MEAN) -> Floats:
    """log b(y), where b(y) is the arithmetic mean of s(y|c) over the probe texts c."""
    scores = np.array([label_scores(logprobs, end_token, penalty) for logprobs in probes])
    return np.asarray(log_sum_exp(scores, axis=0)[0] - np.log(len(scores)))


def needs_end_token(labels: Sequence[tuple[int, ...]]) -> bool:
    """Whether one label's tokens begin another's. Only its end then tells `cat` from `catfish`."""
    ordered = sorted(labels)
    return any(longer[: len(tokens)] == tokens for tokens, longer in pairwise(ordered))
