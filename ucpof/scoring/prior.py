"""What the examples alone say about a text, and the shortlist that follows from it."""

from dataclasses import dataclass, field

import numpy as np

from ucpof.scoring.arrays import Floats, Ints, Vectors, softmax

_MOST_DOUBT = 0.9


@dataclass(frozen=True, eq=False)
class Prior:
    """A linear model over the embedding; its weights are zero for the frequency and uniform priors.

    `counts` has each label's number of examples, and `centres` the direction of their mean embedding.
    `usual` has the 10th and 50th percentiles of familiarity among texts that do fit a label.
    """

    weights: Floats
    bias: Floats
    counts: Ints
    centres: Floats
    usual: Floats = field(default_factory=lambda: np.array([-1.0, 0.0]))

    def logits(self, vectors: Vectors) -> Floats:
        """(Wx + b)·(1 - doubt), where doubt = (q10 - familiarity) / 2(q50 - q10), kept within 0 and 0.9.

        A linear model can be sure of a text unlike all its examples, and the doubt takes that back.
        """
        low, middle = self.usual
        doubt = np.clip((low - self.familiarity(vectors)) / (2 * max(middle - low, 0.01)), 0, _MOST_DOUBT)
        return np.asarray((vectors @ self.weights.T + self.bias) * (1 - doubt)[..., None])

    def probabilities(self, vectors: Vectors) -> Floats:
        """softmax(logits), scaled down to give each label without examples 1/L more."""
        floor = (self.counts == 0) / len(self.counts)
        return np.asarray((1 - floor.sum()) * softmax(self.logits(vectors)) + floor)

    def familiarity(self, vectors: Vectors) -> Floats:
        """The cosine similarity to the nearest label's centre. It is low for a text that fits no label."""
        return np.asarray((vectors @ self.centres.T).max(axis=-1))


def shortlist(prior: Floats, counts: Ints, mass: float, cap: int) -> tuple[int, ...]:
    """The fewest labels that hold `mass` of the prior (two to `cap`), and those without examples."""
    ranked = np.argsort(-prior, kind="stable")
    needed = int(np.searchsorted(np.cumsum(prior[ranked]), mass - 1e-12)) + 1
    return tuple(np.union1d(ranked[: max(2, min(needed, cap))], np.flatnonzero(counts == 0)).tolist())
