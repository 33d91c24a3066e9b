"""What the examples alone say about a text, and the shortlist that follows from it."""

from dataclasses import dataclass, field, replace

import numpy as np

from ucpof.features.terms import tf_idf
from ucpof.scoring.arrays import Floats, Ints, Vectors, softmax

MAX_DOUBT = 0.9


@dataclass(frozen=True, eq=False)
class Prior:
    """A linear model over a text's embedding, opening and terms. The other kinds of prior have only a bias.

    `counts` has each label's number of examples, and `centres` the direction of their mean embedding.
    `usual` has the 10th and 50th percentiles of familiarity among texts that do fit a label.
    `term_weights` has a row for each of `terms`. `opening_weights` is empty where openings did not help.
    """

    weights: Floats
    bias: Floats
    counts: Ints
    centres: Floats
    usual: Floats = field(default_factory=lambda: np.array([-1.0, 0.0]))
    terms: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    idf: Floats = field(default_factory=lambda: np.zeros(0))
    term_weights: Floats = field(default_factory=lambda: np.zeros((0, 1)))
    opening_weights: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    def logits(self, vector: Vectors, opening: Vectors, terms: Ints) -> Floats:
        """(Wx + b)·(1 - doubt), where doubt = (q10 - familiarity) / 2(q50 - q10), kept within 0 and 0.9.

        A linear model can be sure of a text unlike all its examples, and the doubt takes that back.
        """
        positions, values = tf_idf(terms, self.terms, self.idf)
        low, middle = self.usual
        doubt = np.clip((low - self.familiarity(vector)) / (2 * max(middle - low, 0.01)), 0, MAX_DOUBT)
        logits = self.weights @ vector + values @ self.term_weights[positions] + self.bias
        if self.opening_weights.size:
            logits += self.opening_weights @ opening
        return np.asarray(logits * (1 - doubt))

    def probabilities(self, vector: Vectors, opening: Vectors, terms: Ints) -> Floats:
        """softmax(logits), scaled down to give each label without examples 1/L more."""
        floor = (self.counts == 0) / len(self.counts)
        return np.asarray((1 - floor.sum()) * softmax(self.logits(vector, opening, terms)) + floor)

    def familiarity(self, vector: Vectors) -> float:
        """The cosine similarity to the nearest label's centre. It is low for a text that fits no label."""
        return float((self.centres @ vector).max())

    def tempered(self, temperature: float) -> "Prior":
        names = "weights", "opening_weights", "term_weights", "bias"
        return replace(self, **{name: getattr(self, name) / temperature for name in names})


def shortlist(prior: Floats, counts: Ints, mass: float, cap: int) -> tuple[int, ...]:
    """The fewest labels that hold `mass` of the prior (two to `cap`), and those without examples."""
    ranked = np.argsort(-prior, kind="stable")
    needed = int(np.searchsorted(np.cumsum(prior[ranked]), mass - 1e-12)) + 1
    return tuple(np.union1d(ranked[: max(2, min(needed, cap))], np.flatnonzero(counts == 0)).tolist())
