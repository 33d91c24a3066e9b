"""The two halves of normalized contextual calibration: ncc(y) = log s(y|x) - κ·log b(y)."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ucpof.scoring.arrays import Floats, log_sum_exp
from ucpof.scoring.reading import Reading


def label_scores(reading: Reading, end_token: bool) -> Floats:
    """log s(y|x) = the mean log-probability of y's tokens, the end token among them if `end_token`."""
    labels = reading.labels
    if end_token:
        labels = tuple((*tokens, end) for tokens, end in zip(labels, reading.ends, strict=True))
    return np.array([sum(tokens) / len(tokens) for tokens in labels])


def baseline(content_free: Sequence[Reading], end_token: bool) -> Floats:
    """log b(y), where b(y) is the arithmetic mean of s(y|c) over the content-free texts c."""
    scores = np.array([label_scores(reading, end_token) for reading in content_free])
    return np.asarray(log_sum_exp(scores, axis=0)[0] - np.log(len(scores)))


def needs_end_token(labels: Sequence[tuple[int, ...]]) -> bool:
    """Whether one label's tokens begin another's. Only its end then tells `cat` from `catfish`."""
    ordered = sorted(labels)
    return any(longer[: len(tokens)] == tokens for tokens, longer in pairwise(ordered))
