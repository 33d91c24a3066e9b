"""Decisions where a text has any number of labels. Each label is a yes-or-no question of its own.

A set of labels is one integer, with bit i set for label i. So an answer equals the truth only if no label
is missing and none is extra, and all that counts errors works as it does for single labels.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from ucpof.scoring.arrays import Bools, Floats, Ints
from ucpof.scoring.decision import Cutoff, Decision, OneLabel

_LEAST = 1e-9
# With fewer texts, a fitted threshold would mostly follow chance.
_MIN_TEXTS = 20
# A Gaussian prior with a standard deviation of 0.7 on how far a label's offset lies from the common one.
_OFFSET_SHRINKAGE = 1.0


def to_masks(chosen: Bools) -> Ints:
    """They are Python's integers, which have room for any number of labels."""
    rows = np.packbits(chosen, axis=1, bitorder="little")
    return np.array([int.from_bytes(row.tobytes(), "little") for row in rows], object)


def to_matrix(masks: Iterable[int], count: int) -> Bools:
    """A row a text, and a column a label. A mask of -1, for a text with an unknown label, has none."""
    width, masks = (count + 7) // 8, (max(mask, 0) for mask in masks)
    packed = np.frombuffer(b"".join(int(mask).to_bytes(width, "little") for mask in masks), np.uint8)
    return np.unpackbits(packed.reshape(-1, width), axis=1, count=count, bitorder="little").astype(bool)


def log_odds(probabilities: Floats) -> Floats:
    return np.asarray(logit(np.clip(probabilities, _LEAST, 1 - _LEAST)))


def micro_f1(truth: Bools, chosen: Bools) -> float:
    """2·TP / (2·TP + FP + FN) over all labels of all texts. It is 1 where neither has any."""
    total = int(truth.sum() + chosen.sum())
    return 2 * int((truth & chosen).sum()) / total if total else 1.0


def best_threshold(probabilities: Floats, truth: Bools) -> float:
    """The one with the highest micro-F1, and 0.5 at the most.

    A label counts as half of what was seen and half its probability, which steadies the choice on few rows.
    """
    order = np.argsort(-probabilities, axis=None, kind="stable")
    ranked = probabilities.ravel()[order]
    hits = np.cumsum((truth.ravel()[order] + ranked) / 2)
    last = int(np.argmax(hits / (np.arange(1, len(hits) + 1) + hits[-1])))
    return min(float(ranked[last : last + 2].mean()), 0.5)


def fit_offsets(scores: Floats, truth: Bools) -> Floats:
    """What each label's log-odds lack, by log loss. They are shrunk toward their mean, and that toward 0."""

    def loss(offsets: Floats) -> tuple[float, Floats]:
        shifted, away = scores + offsets, offsets - 0.9 * offsets.mean()
        slope = 2 * _OFFSET_SHRINKAGE * (away - 0.9 * away.mean())
        value = (np.logaddexp(0, shifted) - shifted * truth).sum() + _OFFSET_SHRINKAGE * away @ away
        return float(value), (expit(shifted) - truth).sum(axis=0) + slope

    return np.asarray(minimize(loss, np.zeros(scores.shape[1]), jac=True, method="L-BFGS-B").x)


@dataclass(frozen=True, eq=False)
class MultiLabelDecision(Decision):
    @property
    def best(self) -> Ints:
        return np.asarray(self.probabilities.argmax(axis=1))

    @property
    def no_label(self) -> Floats:
        return self.probability_of(np.zeros_like(self.answers))

    def probability_of(self, answers: Ints) -> Floats:
        """Π p(y) over the labels in the set, times Π (1 - p(y)) over the others."""
        chosen = to_matrix(answers, self.probabilities.shape[1])
        return np.asarray(np.where(chosen, self.probabilities, 1 - self.probabilities).prod(axis=1))

    def micro_f1(self, truth: Ints) -> float:
        return micro_f1(*(to_matrix(each, self.probabilities.shape[1]) for each in (truth, self.answers)))


class SeveralLabels(OneLabel):
    """Decides where a text gets every label whose probability reaches a threshold."""

    @staticmethod
    def decide(prior: Floats, temperature: float = 1.0, cutoff: Cutoff | None = None) -> Decision:
        return cut_off(log_odds(prior) / temperature, cutoff)

    @staticmethod
    def temperature_scores(prior: Floats, truth: Ints) -> tuple[Floats, Ints]:
        scores = log_odds(prior).ravel()
        answers = to_matrix(truth, prior.shape[1]).ravel().astype(np.int64)
        return np.stack([np.zeros_like(scores), scores], axis=1), answers

    @staticmethod
    def truth(labels: Sequence[int]) -> Ints:
        return np.array(labels, object)

    @staticmethod
    def threshold(cutoff: Cutoff | None, labels: int) -> float:
        """Until one is fitted, it lies halfway in log-odds between even odds and one label in `labels`."""
        return cutoff.threshold if cutoff else 1 / (1 + math.sqrt(labels))

    @staticmethod
    def fit_cutoff(plain: Decision, truth: Ints, from_examples: bool) -> Cutoff | None:
        """Only validation rows say how common each label is in use, so only they give offsets."""
        if len(truth) < _MIN_TEXTS:
            return None
        scores, answers = log_odds(plain.probabilities), to_matrix(truth, plain.probabilities.shape[1])
        if from_examples:
            return Cutoff(best_threshold(plain.probabilities, answers))
        offsets = fit_offsets(scores, answers)
        return Cutoff(best_threshold(expit(scores + offsets), answers), tuple(offsets.tolist()))


def cut_off(scores: Floats, cutoff: Cutoff | None) -> Decision:
    # Traces from before an edit may have other labels than the offsets.
    fits = cutoff and len(cutoff.offsets) == scores.shape[1]
    probabilities = expit(scores + (np.array(cutoff.offsets) if cutoff and fits else 0))
    chosen = probabilities >= SeveralLabels.threshold(cutoff, scores.shape[1])
    return MultiLabelDecision(to_masks(chosen), probabilities)
