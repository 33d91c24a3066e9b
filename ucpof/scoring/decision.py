"""From the prior and the passes' scores to probabilities, for one text or many at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ucpof.llm.gate import lsfu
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


PRIOR_ALONE = Weights(1.0, 0.0, 0.0)


@dataclass(frozen=True)
class Cutoff:
    """In multi-label, a label applies from `threshold`, once its offset is added to its log-odds."""

    threshold: float
    offsets: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Decision:
    answers: Ints
    probabilities: Floats

    @property
    def best(self) -> Ints:
        """The position of the one likeliest label."""
        return self.answers

    @property
    def confidence(self) -> Floats:
        return self.probability_of(self.answers)

    def probability_of(self, answers: Ints) -> Floats:
        return pick(self.probabilities, answers)

    def micro_f1(self, truth: Ints) -> float | None:
        """None where it says no more than accuracy."""
        return None

    def where(self, rows: Bools, other: "Decision") -> Self:
        """This decision, but `other` for the texts in `rows`."""
        answers = np.where(rows, other.answers, self.answers)
        return type(self)(answers, np.where(rows[:, None], other.probabilities, self.probabilities))


def pick(table: Floats, columns: Ints) -> Floats:
    """One value from each row."""
    return table[np.arange(len(table)), columns]


def log_prior(prior: Floats) -> Floats:
    return np.log(np.maximum(prior, 1e-30))


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of n texts under one outcome. Shortlists are padded with -1 to one width C.

    `prior` is (n, L) and `candidates` (n, C). `terms` is (n, C, 5): log prior, then log s and log b of the
    first pass, then those of the reflection. Each text gets one label; `MultiLabelEvidence` is for several.
    """

    prior: Floats
    candidates: Ints
    terms: Floats

    @staticmethod
    def prior_term(prior: Floats) -> Floats:
        return log_prior(prior)

    @classmethod
    def stack(cls, texts: Sequence[tuple[Sequence[float], Sequence[int], Sequence[Floats]]]) -> Self:
        """Each text brings its prior, its candidates, and as many of the later terms as were measured."""
        prior = np.zeros((len(texts), max(len(text[0]) for text in texts)))
        candidates = np.full((len(texts), max(1, *(len(text[1]) for text in texts))), -1)
        terms = np.zeros((*candidates.shape, 5))
        for row, (probabilities, labels, scores) in enumerate(texts):
            prior[row, : len(probabilities)] = probabilities
            candidates[row, : len(labels)] = labels
            terms[row, : len(labels), : 1 + len(scores)] = np.array(
                [cls.prior_term(prior[row, list(labels)]), *scores]
            ).T
        return cls(prior, candidates, terms)

    @staticmethod
    def per_label(scores: Floats) -> Floats:
        """From the scores of the answers that the model was offered."""
        return scores

    @staticmethod
    def truth(labels: Sequence[int]) -> Ints:
        """In the form of a decision's `answers`."""
        return np.array(labels)

    @staticmethod
    def threshold(cutoff: Cutoff | None, labels: int) -> float | None:
        """The probability from which a label applies. None where the likeliest one does."""
        return None

    def __getitem__(self, rows: Bools | Ints) -> Self:
        return type(self)(self.prior[rows], self.candidates[rows], self.terms[rows])

    def scores(self, coefficients: Floats) -> Floats:
        return np.where(self.candidates >= 0, self.terms @ coefficients, -np.inf)

    def decide(self, weights: Weights, cutoff: Cutoff | None = None) -> Decision:
        """p(y) = prior(S)·softmax_S(score) within the shortlist S, and prior(y) outside. S's best answers."""
        scores = self.scores(weights.coefficients())
        rows, places = np.nonzero(self.candidates >= 0)
        labels = self.candidates[rows, places]
        mass = np.bincount(rows, self.prior[rows, labels])
        probabilities = self.prior.copy()
        probabilities[rows, labels] = np.minimum(mass[rows] * softmax(scores)[rows, places], 1)
        return Decision(self.candidates[np.arange(len(scores)), scores.argmax(axis=1)], probabilities)

    @classmethod
    def by_prior(cls, prior: Floats, temperature: float = 1.0, cutoff: Cutoff | None = None) -> Decision:
        tempered = prior if temperature == 1 else softmax(log_prior(prior) / temperature)
        return Decision(prior.argmax(axis=1), tempered)

    def uncertainty(self, entropy: Floats, decision: Decision) -> Floats:
        return lsfu(entropy, pick(self.prior, decision.answers))

    def on_shortlist(self, truth: Ints) -> tuple["Evidence", Ints]:
        """The texts whose label is a candidate, and its place. No weight changes the others' loss."""
        rows, places = np.nonzero((self.candidates == truth[:, None]) & (truth[:, None] >= 0))
        return self[rows], places

    def prior_scores(self, truth: Ints) -> tuple[Floats, Ints]:
        """What the prior's temperature is fitted on."""
        return log_prior(self.prior), truth

    def checked(self, weights: Weights, truth: Ints) -> Weights:
        """The fitted weights, or `PRIOR_ALONE` where the model has to prove its use and does not."""
        return weights

    def fit_cutoff(self, plain: Decision, truth: Ints, from_examples: bool) -> Cutoff | None:
        """`plain` was decided without one."""
        return None
