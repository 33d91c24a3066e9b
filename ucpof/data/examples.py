"""The labelled texts that a classifier holds, each once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from ucpof.data.labels import LabelFinder, LabelSpec
from ucpof.data.texts import LabelledRow, excerpt, normalize
from ucpof.errors import ConfigError

LISTED = 10


@dataclass(frozen=True)
class Example:
    """`label` is a position in the classifier's label list, or in multi-label a bit mask of positions."""

    text: str
    label: int


def collapse(rows: Sequence[LabelledRow], labels: Sequence[LabelSpec]) -> tuple[list[Example], list[str]]:
    """Each text once, under its most frequent label; on a tie, once under each. Also returns notes."""
    votes: dict[str, tuple[str, Counter[int]]] = {}
    finder = LabelFinder(labels)
    for row in rows:
        _, counts = votes.setdefault(normalize(row.text), (row.text, Counter()))
        counts[finder.require(row.label, row.location)] += 1

    kept, conflicts = [], []
    for text, counts in votes.values():
        most = max(counts.values())
        kept += [Example(text, label) for label, count in counts.items() if count == most]
        if len(counts) > 1:
            given = ", ".join(f"{labels[label].label!r} ({count})" for label, count in counts.items())
            conflicts.append(f"{excerpt(text)}: {given}")

    notes = []
    if len(kept) < len(rows):
        notes.append(f"Collapsed {len(rows) - len(kept)} duplicate examples.")
    if conflicts:
        heading = "Duplicate texts have conflicting labels. The commoner was kept, or both on a tie:"
        notes.append(listing(heading, conflicts))
        notes += ["If a text can have several labels, fit a multi-label classifier."] * (
            len(conflicts) > len(votes) / 20
        )
    return kept, notes


def listing(heading: str, lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - LISTED} more"] if len(lines) > LISTED else []
    return "\n  ".join([heading, *lines[:LISTED], *more])


def merge(rows: Sequence[LabelledRow], labels: Sequence[LabelSpec]) -> tuple[list[Example], list[str]]:
    """As `collapse`, for multi-label: a text gets the labels of all its rows."""
    masks: dict[str, tuple[str, set[int]]] = {}
    finder = LabelFinder(labels)
    for row in rows:
        masks.setdefault(normalize(row.text), (row.text, set()))[1].add(
            finder.require(row.label, row.location)
        )
    notes = [f"Collapsed {len(rows) - len(masks)} duplicate examples."] * (len(masks) < len(rows))
    if differing := [excerpt(text) for text, given in masks.values() if len(given) > 1]:
        notes.append(listing("Duplicate texts have different labels, and each gets all of them:", differing))
    return [Example(text, reduce(or_, given)) for text, given in masks.values()], notes


def given_shots(texts: Sequence[str], examples: Sequence[Example]) -> list[int]:
    positions = {normalize(example.text): position for position, example in enumerate(examples)}
    for text in texts:
        if normalize(text) not in positions:
            raise ConfigError(f"shots.texts: {excerpt(text)} is not among the examples. Add it to them.")
    return list(dict.fromkeys(positions[normalize(text)] for text in texts))
