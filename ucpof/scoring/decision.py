"""From the prior and the passes' scores to probabilities, for one text or many at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ucpof.scoring.arrays import Bools, Floats, Ints, softmax


@dataclass(frozen=True)
class Weights:
    """score(y) = prior·log prior(y) + first·ncc_first(y) + reflection·ncc_reflection(y)."""

    prior: float = 1.0
    first: float = 0.5
    reflection: float = 0.5
    first_kappa: float = 1.0
    reflection_kappa: float = 1.0
    temperature: float = 1.0

    def coefficients(self) -> Floats:
        """The factors of `Evidence.terms`."""
        first, reflection = self.first, self.reflection
        first_baseline, reflection_baseline = first * self.first_kappa, reflection * self.reflection_kappa
        factors = [self.prior, first, -first_baseline, reflection, -reflection_baseline]
        return np.divide(np.array(factors, np.float64), self.temperature)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of n texts under one outcome. Shortlists are padded with -1 to one width C.

    `prior` is (n, L) and `candidates` (n, C). `terms` is (n, C, 5): log prior, then log s and log b of the
    first pass, then those of the reflection.
    """

    prior: Floats
    candidates: Ints
    terms: Floats

    @classmethod
    def stack(cls, texts: Sequence[tuple[Sequence[float], Sequence[int], Sequence[Floats]]]) -> "Evidence":
        """Each text brings its prior, its candidates, and as many of the later terms as were measured."""
        prior = np.zeros((len(texts), max(len(text[0]) for text in texts)))
        candidates = np.full((len(texts), max(len(text[1]) for text in texts)), -1)
        terms = np.zeros((*candidates.shape, 5))
        for row, (probabilities, labels, scores) in enumerate(texts):
            prior[row, : len(probabilities)] = probabilities
            candidates[row, : len(labels)] = labels
            terms[row, : len(labels), : 1 + len(scores)] = np.array(
                [log_prior(prior[row, list(labels)]), *scores]
            ).T
        return cls(prior, candidates, terms)

    def __getitem__(self, rows: Bools | Ints) -> "Evidence":
        return Evidence(self.prior[rows], self.candidates[rows], self.terms[rows])

    def scores(self, coefficients: Floats) -> Floats:
        return np.where(self.candidates >= 0, self.terms @ coefficients, -np.inf)


@dataclass(frozen=True, eq=False)
class Decision:
    answers: Ints
    probabilities: Floats

    @property
    def confidence(self) -> Floats:
        return pick(self.probabilities, self.answers)

    def where(self, rows: Bools, other: "Decision") -> "Decision":
        """This decision, but `other` for the texts in `rows`."""
        answers = np.where(rows, other.answers, self.answers)
        return Decision(answers, np.where(rows[:, None], other.probabilities, self.probabilities))


def pick(table: Floats, columns: Ints) -> Floats:
    """One value from each row."""
    return table[np.arange(len(table)), columns]


def decide(evidence: Evidence, weights: Weights) -> Decision:
    """p(y) = prior(S)·softmax_S(score) within the shortlist S, and prior(y) outside. S's best answers."""
    scores = evidence.scores(weights.coefficients())
    rows, places = np.nonzero(evidence.candidates >= 0)
    labels = evidence.candidates[rows, places]
    mass = np.bincount(rows, evidence.prior[rows, labels])
    probabilities = evidence.prior.copy()
    probabilities[rows, labels] = np.minimum(mass[rows] * softmax(scores)[rows, places], 1)
    return Decision(evidence.candidates[np.arange(len(scores)), scores.argmax(axis=1)], probabilities)


def by_prior(prior: Floats, temperature: float = 1.0) -> Decision:
    tempered = prior if temperature == 1 else softmax(log_prior(prior) / temperature)
    return Decision(prior.argmax(axis=1), tempered)


def log_prior(prior: Floats) -> Floats:
    return np.log(np.maximum(prior, 1e-30))
