"""What the examples alone say about a text, and the shortlist that follows from it."""

from dataclasses import dataclass, field, replace

import numpy as np

from ucpof.features.terms import tf_idf
from ucpof.scoring.arrays import Floats, Ints, Vectors, softmax

MAX_FLATTENING = 0.9


@dataclass(frozen=True, eq=False)
class Prior:
    """A linear model over a text's embedding, leading-token features and terms. Other kinds have only a bias.

    `counts` has each label's number of examples, and `centroids` the direction of their mean embedding.
    `similarity_quantiles` are the 10th and 50th percentiles of centroid similarity among texts that fit a
    label. `term_weights` has a row for each of `terms`. `leading_weights` is empty where those did not help.
    """

    weights: Floats
    bias: Floats
    counts: Ints
    centroids: Floats
    similarity_quantiles: Floats = field(default_factory=lambda: np.array([-1.0, 0.0]))
    terms: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    idf: Floats = field(default_factory=lambda: np.zeros(0))
    term_weights: Floats = field(default_factory=lambda: np.zeros((0, 1)))
    leading_weights: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    def logits(self, vector: Vectors, leading: Vectors, terms: Ints) -> Floats:
        """(Wx + b)·(1 - f), where f = (q10 - centroid similarity) / 2(q50 - q10), kept within 0 and 0.9.

        A linear model can be sure of a text unlike all its examples, and f takes that back.
        """
        positions, values = tf_idf(terms, self.terms, self.idf)
        low, middle = self.similarity_quantiles
        flattening = np.clip(
            (low - self.centroid_similarity(vector)) / (2 * max(middle - low, 0.01)), 0, MAX_FLATTENING
        )
        logits = self.weights @ vector + values @ self.term_weights[positions] + self.bias
        if self.leading_weights.size:
            logits += self.leading_weights @ leading
        return np.asarray(logits * (1 - flattening))

    def probabilities(self, vector: Vectors, leading: Vectors, terms: Ints) -> Floats:
        """softmax(logits), scaled down to give each label without examples 1/L more."""
        floor = (self.counts == 0) / len(self.counts)
        return np.asarray((1 - floor.sum()) * softmax(self.logits(vector, leading, terms)) + floor)

    def centroid_similarity(self, vector: Vectors) -> float:
        """The cosine similarity to the nearest label's centroid. It is low for a text that fits no label."""
        return float((self.centroids @ vector).max())

    def tempered(self, temperature: float) -> "Prior":
        names = "weights", "leading_weights", "term_weights", "bias"
        return replace(self, **{name: getattr(self, name) / temperature for name in names})


def shortlist(prior: Floats, counts: Ints, mass: float, cap: int) -> tuple[int, ...]:
    """The fewest labels that hold `mass` of the prior (two to `cap`), and those without examples."""
    ranked = np.argsort(-prior, kind="stable")
    needed = int(np.searchsorted(np.cumsum(prior[ranked]), mass - 1e-12)) + 1
    return tuple(np.union1d(ranked[: max(2, min(needed, cap))], np.flatnonzero(counts == 0)).tolist())


def uniform_prior(count: int) -> Prior:
    return Prior(np.zeros((count, 0)), np.zeros(count), np.zeros(count, np.int64), np.zeros((count, 0)))
