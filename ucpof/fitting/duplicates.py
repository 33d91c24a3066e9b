"""Collapses repeated examples, and reports those whose labels disagree."""

from collections import Counter
from collections.abc import Sequence

from ucpof.examples import Example
from ucpof.labels import LabelSpec
from ucpof.texts import excerpt, tidy

_LISTED = 10


def collapse(examples: Sequence[Example], labels: Sequence[LabelSpec]) -> tuple[list[Example], list[str]]:
    """Each text once, under its most frequent label; on a tie, once under each. Also returns notes."""
    votes: dict[str, tuple[str, Counter[int]]] = {}
    for example in examples:
        votes.setdefault(tidy(example.text), (example.text, Counter()))[1][example.label] += 1

    kept, conflicts = [], []
    for text, counts in votes.values():
        most = max(counts.values())
        kept += [Example(text, label) for label, count in counts.items() if count == most]
        if len(counts) > 1:
            given = ", ".join(f"{labels[label].label!r} ({count})" for label, count in counts.items())
            conflicts.append(f"{excerpt(text)}: {given}")

    notes = []
    if len(kept) < len(examples):
        notes.append(f"Collapsed {len(examples) - len(kept)} duplicate examples.")
    if conflicts:
        heading = (
            "Duplicate texts have conflicting labels; the more frequent label was kept, or both on a tie:"
        )
        notes.append(listing(heading, conflicts))
    return kept, notes


def listing(heading: str, lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _LISTED} more"] if len(lines) > _LISTED else []
    return "\n  ".join([heading, *lines[:_LISTED], *more])
