"""Answers with their probabilities, and how a head's probabilities become answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from ucpof.scoring.arrays import Bools, Floats, Ints, softmax

Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Cutoff:
    """In multi-label, a label applies from `threshold`, once its offset is added to its log-odds."""

    threshold: Share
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


class OneLabel:
    """Decides where a text gets its likeliest label. `SeveralLabels` does the same for sets of labels."""

    @staticmethod
    def decide(prior: Floats, temperature: float = 1.0, cutoff: Cutoff | None = None) -> Decision:
        tempered = prior if temperature == 1 else softmax(log_prior(prior) / temperature)
        return Decision(prior.argmax(axis=1), tempered)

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
        return log_prior(prior), truth

    @staticmethod
    def fit_cutoff(plain: Decision, truth: Ints, from_examples: bool) -> Cutoff | None:
        """`plain` was decided without one."""
        return None
