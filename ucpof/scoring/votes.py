"""Confidence from n sampled answers. `votes` has a row a text and a count for each label."""

import numpy as np

from ucpof.scoring.arrays import Floats, Ints


def self_consistency(votes: Ints) -> Floats:
    """n₁ / n."""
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
