"""How an answer that abstains is counted. Every share of right answers that ucpof reports comes from here."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

from ucpof.data.labels import NO_LABEL, Target, fits_no_label, target_key
from ucpof.scoring.arrays import Bools

Answer = TypeVar("Answer")

# Follows a mention of the rows that fit no label.
ABSTAINING_COUNTS = "Abstaining counts as right on those and as wrong on the others"


def as_counted(
    truths: Sequence[Answer], guesses: Iterable[Answer], abstained: Iterable[bool], no_label: Answer
) -> list[Answer]:
    """Each row's answer, to compare with its truth.

    Where some rows fit no label, to abstain is to answer `no_label`: right on those rows and wrong on the
    others, so abstaining on everything gains nothing. Where all have a label, the best guesses count.
    """
    if no_label not in truths:
        return list(guesses)
    return [no_label if out else guess for guess, out in zip(guesses, abstained, strict=True)]


def counted_right(
    truths: Sequence[Answer], guesses: Iterable[Answer], abstained: Iterable[bool], no_label: Answer
) -> Bools:
    answers = as_counted(truths, guesses, abstained, no_label)
    return np.array([answer == truth for answer, truth in zip(answers, truths, strict=True)], bool)


def are_right(truths: Iterable[Target], guesses: Iterable[Target], abstained: Iterable[bool]) -> Bools:
    """For labels in any spelling."""

    def key(target: Target) -> str | frozenset[str]:
        return NO_LABEL if fits_no_label(target) else target_key(target)

    return counted_right(list(map(key, truths)), map(key, guesses), abstained, NO_LABEL)
