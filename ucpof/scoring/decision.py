"""Answers with their probabilities, and how a head's probabilities become answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from ucpof.scoring.arrays import Bools, Floats, Ints, softmax

Share = Annotated[float, Field(ge=0, le=1)]

# The answer, or the truth, that a text fits no label. As a column it is the last one.
NO_FIT = -1
# A head that has learnt that class gives it at least this probability, which tells it from rounding.
MIN_NO_LABEL = 1e-6


@dataclass(frozen=True)
class Cutoff:
    """In multi-label, a label applies from `threshold`, once its offset is added to its log-odds."""

    threshold: Share
    offsets: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Decision:
    """`probabilities` has a column a label. What they leave of 1 is the probability of fitting none."""

    answers: Ints
    probabilities: Floats

    @classmethod
    def between(cls, best: Ints, probabilities: Floats) -> Self:
        """The `best` label of each text, or `NO_FIT` where that is likelier."""
        return cls(np.where(no_label(probabilities) > pick(probabilities, best), NO_FIT, best), probabilities)

    @property
    def best(self) -> Ints:
        """The position of the one likeliest label, also where none fits."""
        return np.where(self.answers == NO_FIT, self.probabilities.argmax(axis=1), self.answers)

    @property
    def no_label(self) -> Floats:
        """The probability of fitting no label. It is 0 where that class was not learnt."""
        return no_label(self.probabilities)

    @property
    def confidence(self) -> Floats:
        return self.probability_of(self.answers)

    def probability_of(self, answers: Ints) -> Floats:
        return pick(with_no_label(self.probabilities), answers)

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


def no_label(probabilities: Floats) -> Floats:
    rest = 1 - probabilities.sum(axis=1)
    return np.where(rest > MIN_NO_LABEL / 2, rest, 0.0)


def with_no_label(probabilities: Floats) -> Floats:
    """With a last column for fitting no label."""
    return np.column_stack([probabilities, no_label(probabilities)])


def _logits(prior: Floats) -> Floats:
    """With a last column for fitting no label, which no temperature can raise from 0."""
    rest = no_label(prior)
    return np.column_stack([log_prior(prior), np.where(rest > 0, log_prior(rest), -np.inf)])


def leaving(within: Floats, rest: Floats | float) -> Floats:
    """The labels' probabilities, from those given that one fits, and that of fitting none."""
    return np.asarray(within * (1 - np.maximum(rest, MIN_NO_LABEL)))


def log_prior(prior: Floats) -> Floats:
    return np.log(np.maximum(prior, 1e-30))


class OneLabel:
    """Decides where a text gets its likeliest label. `SeveralLabels` does the same for sets of labels."""

    @staticmethod
    def decide(prior: Floats, temperature: float = 1.0, cutoff: Cutoff | None = None) -> Decision:
        if temperature == 1:
            return Decision.between(prior.argmax(axis=1), prior)
        logits = _logits(prior) / temperature
        within, rest = softmax(logits[:, :-1]), softmax(logits)[:, -1:]
        tempered = np.where(np.isfinite(logits[:, -1:]), leaving(within, rest), within)
        return Decision.between(prior.argmax(axis=1), tempered)

    @staticmethod
    def truth(labels: Sequence[int]) -> Ints:
        """In the form of a decision's `answers`."""
        return np.array(labels)

    @staticmethod
    def threshold(cutoff: Cutoff | None, labels: int) -> float | None:
        """The probability from which a label applies. None where the likeliest one does."""
        return None

    @staticmethod
    def temperature_scores(prior: Floats, truth: Ints) -> tuple[Floats, Ints]:
        """The arguments of `fit_temperature`."""
        return _logits(prior), np.where((truth == NO_FIT) & (no_label(prior) > 0), prior.shape[1], truth)

    @staticmethod
    def fit_cutoff(plain: Decision, truth: Ints, from_examples: bool) -> Cutoff | None:
        """`plain` was decided without one."""
        return None
