"""Validation rows as a sample: whether it is random and complete, and which of its rows can be measured.

An error guarantee rests on such a sample alone. Whatever is known to speak against one is its `flaw`.
"""

import random
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple, Self

from ucpof.data.examples import Example
from ucpof.data.labels import NO_LABEL, LabelFinder, LabelSpec, fits_no_label
from ucpof.data.texts import LabelledRow, text_hash
from ucpof.errors import InputError
from ucpof.scoring.calibration import MIN_TRACES
from ucpof.tables import Labelled
from ucpof.tables.labels.random_slice import incomplete
from ucpof.training.data import History, Origin, Sampled, TrainingData

# Fewer rows from sheets than this would calibrate worse than more examples do.
MIN_SAMPLED = 100
LOST_ROWS = "The validation rows are no fair sample, because some were picked by hand, left out or removed."
# Two small samples can have a few texts in common by chance.
_MIN_SHARED = 10


@dataclass(frozen=True)
class Sample:
    rows: Sequence[LabelledRow] = ()
    flaw: str = ""
    origin: Origin = "given"

    @classmethod
    def of(cls, rows: Sequence[LabelledRow], source: object = None) -> Self:
        """`source` may be the table that they were read from. Of a sheet, the random rows are the sample."""
        if not isinstance(source, Labelled):
            return cls(rows)
        if source.drawn:
            drawn = {row.location for row in source.drawn}
            flaw = incomplete(source.drawn)
            sample = [row for row in rows if flaw or row.location in drawn]
            if flaw or len(sample) == len(source.drawn):
                return cls(sample, flaw)
        if source.left_out:
            return cls(rows, f"The validation rows are no fair sample: {source.left_out:,} were left out.")
        return cls(rows, "The sheet's rows were picked, so they are no fair sample." * source.picked)

    def split(self, share: float, seed: int) -> Self:
        """A random `share` of the rows. As a file grows, nearly all of them stay the same."""
        if not (isinstance(share, Real) and 0 < share < 1):
            raise InputError(f"The share to hold out must be over 0 and under 1, such as 0.2, not {share!r}.")
        if not 0 < (count := round(share * len(self.rows))) < len(self.rows):
            raise InputError(f"There are too few labelled rows ({len(self.rows)}) to hold out {share:.0%}.")
        generator = random.Random(f"hold out {seed}")
        order = sorted(range(len(self.rows)), key=lambda _: generator.random())
        return replace(self, rows=[self.rows[at] for at in sorted(order[:count])], origin="split")

    def after(self, history: History) -> Self:
        """What is left of an earlier sample is none of its own, under whatever name it comes."""
        keys = [text_hash(row.text) for row in self.rows]
        singles, present = _singles(keys), set(keys)
        for earlier in history.measured if self.origin == "given" and not self.flaw else ():
            if _is_same_sample(singles, earlier) and (lost := len(set(earlier) - present)):
                flaw = f"These rows are an earlier sample without {lost:,} of its texts, so no fair sample."
                return replace(self, flaw=flaw)
        return self

    def kept(self, sampled: Sequence[Sampled], labels: Sequence[LabelSpec]) -> tuple[Sampled, ...]:
        """A classifier's validation rows, with these in place of those that were given before."""
        held, finder = [each for each in sampled if each.origin != "given"], LabelFinder(labels)
        there = Counter(text_hash(each.text) for each in held)
        again = _is_same_sample(
            _singles(text_hash(row.text) for row in self.rows), _singles(there.elements())
        )
        for row in self.rows:
            there[key := text_hash(row.text)] -= 1
            if not again or there[key] < 0:
                held.append(Sampled(row.text, finder.spelt(row.label), "", self.origin, not self.flaw))
        return tuple(held)

    def remembered(self, history: History) -> History:
        singles = _singles(text_hash(row.text) for row in self.rows)
        return replace(history, measured=tuple(filter(None, dict.fromkeys([*history.measured, singles]))))

    @classmethod
    def stored(cls, data: TrainingData, labels: Sequence[LabelSpec]) -> Self:
        """A classifier's fair rows, or else all. None where they are so few that the examples measure better.

        No answer can be right for a label that the classifier lacks.
        """
        sampled, finder = data.other_texts.sampled, LabelFinder(labels)
        for some, flaw in (([each for each in sampled if each.fair], ""), (sampled, LOST_ROWS)):
            new = sum(text_hash(each.text) not in data.learnt for each in some)
            if new >= rows_to_calibrate(some, len(data.examples)):
                targets = (finder.spelt(e.label) if finder.knows(e.label) else NO_LABEL for e in some)
                return cls(
                    [LabelledRow(e.text, t, "validation") for e, t in zip(some, targets, strict=True)], flaw
                )
        return cls()


def rows_to_calibrate(sampled: Sequence[Sampled], examples: int) -> int:
    """How many such rows it takes before a refit measures on them, and not on the examples."""
    if examples < MIN_TRACES:
        return 1
    return min(MIN_SAMPLED, examples) if all(each.origin == "sheet" for each in sampled) else MIN_TRACES


def _singles(keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(key for key, count in Counter(keys).items() if count == 1))


def _is_same_sample(singles: Collection[str], others: Collection[str]) -> bool:
    """A text comes up exactly once in another sample with a chance of at most 1/e, however common it is."""
    shared = len(set(singles).intersection(others))
    return shared >= _MIN_SHARED and shared > 0.6 * min(len(singles), len(others))


def as_examples(rows: Iterable[LabelledRow], labels: Sequence[LabelSpec]) -> list[Example]:
    """Raises at a label that the classifier lacks."""
    finder = LabelFinder(labels)
    return [
        Example(row.text, -1 if fits_no_label(row.label) else finder.require(row.label, row.location))
        for row in rows
    ]


class Measurable(NamedTuple):
    """`rows` keep their repeats, as real traffic does. `left_out` is that of a `TraceSet`."""

    rows: list[Example]
    left_out: int

    @classmethod
    def of(cls, rows: Sequence[Example], learnt: Collection[str], sampled: Sequence[Sampled]) -> Self:
        """One row of each `learnt` text may be the very one that was learnt, and is left out.

        Its other rows stay, to be answered like any. So do all of a text that a fit held out itself.
        """
        keys = [text_hash(row.text) for row in rows]
        if all(key in learnt for key in keys):
            return cls([], 0)
        apart = {text_hash(each.text) for each in sampled if each.origin == "split"}
        own = set({key: at for at, key in enumerate(keys) if key in learnt and key not in apart}.values())
        return cls([row for at, row in enumerate(rows) if at not in own], len(own))
