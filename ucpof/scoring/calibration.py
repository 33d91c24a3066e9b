"""The two halves of normalized contextual calibration: ncc(y) = log s(y|x) - κ·log b(y)."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ucpof.scoring.arrays import Floats, log_sum_exp
from ucpof.scoring.penalties import MEAN, Penalty
from ucpof.scoring.reading import Reading


def label_scores(reading: Reading, end_token: bool, penalty: Penalty = MEAN) -> Floats:
    """log s(y|x) = log P(y) / f(T) for y's T tokens, the end token among them if `end_token`."""
    totals = np.array([sum(tokens) for tokens in reading.labels])
    lengths = np.array([len(tokens) for tokens in reading.labels], np.float64)
    if end_token:
        totals, lengths = totals + reading.ends, lengths + penalty.counts_end
    return np.asarray(totals / penalty.divisors(lengths))


def baseline(probes: Sequence[Reading], end_token: bool, penalty: Penalty = MEAN) -> Floats:
    """log b(y), where b(y) is the arithmetic mean of s(y|c) over the probe texts c."""
    scores = np.array([label_scores(reading, end_token, penalty) for reading in probes])
    return np.asarray(log_sum_exp(scores, axis=0)[0] - np.log(len(scores)))


def needs_end_token(labels: Sequence[tuple[int, ...]]) -> bool:
    """Whether one label's tokens begin another's. Only its end then tells `cat` from `catfish`."""
    ordered = sorted(labels)
    return any(longer[: len(tokens)] == tokens for tokens, longer in pairwise(ordered))
