"""Weighs the head's prior and the calibrated scores of both passes, for one text or many at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from ucpof.llm.gate import lsfu
from ucpof.scoring.arrays import Bools, Floats, Ints, softmax
from ucpof.scoring.decision import NO_FIT, Cutoff, Decision, Share, log_prior, pick, with_no_label
from ucpof.scoring.multi_label import best_threshold, cut_off, log_odds, micro_f1, to_matrix


@dataclass(frozen=True)
class Weights:
    """score(y) = prior·log prior(y) + first·ncc_first(y) + reflection·ncc_reflection(y)."""

    prior: NonNegativeFloat = 1.0
    first: NonNegativeFloat = 0.5
    reflection: NonNegativeFloat = 0.5
    first_kappa: Share = 1.0
    reflection_kappa: Share = 1.0
    temperature: PositiveFloat = 1.0

    def coefficients(self) -> Floats:
        """The factors of `Evidence.terms`."""
        first, reflection = self.first, self.reflection
        first_baseline, reflection_baseline = first * self.first_kappa, reflection * self.reflection_kappa
        factors = [self.prior, first, -first_baseline, reflection, -reflection_baseline]
        return np.divide(np.array(factors, np.float64), self.temperature)


PRIOR_ALONE = Weights(1.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of n texts under one outcome. Shortlists are padded with -1 to one width C.

    `prior` is (n, L) and `candidates` (n, C). `terms` is (n, C, 5): log prior, then log s and log b of the
    first pass, then those of the reflection. Each text gets one label; `MultiLabelEvidence` is for several.
    The candidate L stands for fitting no label.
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
                [cls.prior_term(with_no_label(prior[[row]])[0, list(labels)]), *scores]
            ).T
        return cls(prior, candidates, terms)

    @staticmethod
    def per_label(scores: Floats) -> Floats:
        """From the scores of the answers that the model was offered."""
        return scores

    def __getitem__(self, rows: Bools | Ints) -> Self:
        return type(self)(self.prior[rows], self.candidates[rows], self.terms[rows])

    def scores(self, coefficients: Floats) -> Floats:
        return np.where(self.candidates >= 0, self.terms @ coefficients, -np.inf)

    def decide(self, weights: Weights, cutoff: Cutoff | None = None) -> Decision:
        """p(y) = prior(S)·softmax_S(score) within the shortlist S, and prior(y) outside.

        S's best label answers, unless fitting no label is likelier.
        """
        scores = self.scores(weights.coefficients())
        rows, places = np.nonzero(self.candidates >= 0)
        labels = self.candidates[rows, places]
        probabilities = with_no_label(self.prior)
        mass = np.bincount(rows, probabilities[rows, labels])
        probabilities[rows, labels] = np.minimum(mass[rows] * softmax(scores)[rows, places], 1)
        best = np.where(self.candidates < self.prior.shape[1], scores, -np.inf).argmax(axis=1)
        return Decision.between(self.candidates[np.arange(len(scores)), best], probabilities[:, :-1])

    def uncertainty(self, entropy: Floats, decision: Decision) -> Floats:
        return lsfu(entropy, pick(with_no_label(self.prior), decision.answers))

    def on_shortlist(self, truth: Ints) -> tuple["Evidence", Ints]:
        """The texts whose label is a candidate, and its place. No weight changes the others' loss."""
        rows, places = np.nonzero(
            self.candidates == np.where(truth == NO_FIT, self.prior.shape[1], truth)[:, None]
        )
        return self[rows], places

    def checked(self, weights: Weights, truth: Ints) -> Weights:
        """The fitted weights, or `PRIOR_ALONE` where the model has to prove its use and does not."""
        return weights


_STANDARD_ERRORS = 1.645  # A one-sided test at 5%.


@dataclass(frozen=True, eq=False)
class MultiLabelEvidence(Evidence):
    """The candidates are the doubtful labels, the most uncertain first, and all terms are log-odds."""

    @staticmethod
    def prior_term(prior: Floats) -> Floats:
        return log_odds(prior)

    @staticmethod
    def per_label(scores: Floats) -> Floats:
        """The model scores yes and then no for each label."""
        return scores[::2] - scores[1::2]

    def decide(self, weights: Weights, cutoff: Cutoff | None = None) -> Decision:
        """p(y) = sigmoid(score(y)) for a candidate, and prior(y) for the others."""
        scores, (rows, places) = log_odds(self.prior), np.nonzero(self.candidates >= 0)
        scores[rows, self.candidates[rows, places]] = self.terms[rows, places] @ weights.coefficients()
        return cut_off(scores, cutoff)

    def uncertainty(self, entropy: Floats, decision: Decision) -> Floats:
        """The LSFU of the most uncertain label. Without a candidate, the entropy is 0."""
        labels = self.candidates[:, 0]
        prior, chosen = pick(self.prior, labels), to_matrix(decision.answers, self.prior.shape[1])
        return lsfu(entropy, np.where(chosen[np.arange(len(labels)), labels], prior, 1 - prior))

    def on_shortlist(self, truth: Ints) -> tuple[Evidence, Ints]:
        """A row for each question that was asked, with no and yes as its candidates."""
        rows, places = np.nonzero(self.candidates >= 0)
        terms, answers = self.terms[rows, places], to_matrix(truth, self.prior.shape[1])
        both = np.stack([np.zeros_like(terms), terms], axis=1)
        evidence = Evidence(np.full((len(rows), 2), 0.5), np.tile([0, 1], (len(rows), 1)), both)
        return evidence, answers[rows, self.candidates[rows, places]].astype(np.int64)

    def checked(self, weights: Weights, truth: Ints) -> Weights:
        """Micro-F1 must rise beyond chance. Each chosen label raises it by [is true] - F1 / 2."""
        answers = to_matrix(truth, self.prior.shape[1])
        both = (self.decide(each).probabilities for each in (PRIOR_ALONE, weights))
        before, after = (each >= best_threshold(each, answers) for each in both)
        gains = ((after.astype(int) - before) * (answers - micro_f1(answers, before) / 2)).sum(axis=1)
        return weights if gains.sum() > _STANDARD_ERRORS * np.linalg.norm(gains) else PRIOR_ALONE
