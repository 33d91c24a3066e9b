"""What an evaluation says of the label set itself: how its groups do, and which labels may be one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ucpof.data.groups import Groups
from ucpof.data.labels import Label, Target, members

NO_GROUP = "(no group)"
# Two names for one thing would be confused in half of their texts.
MIN_CONFUSED_SHARE, MIN_CONFUSED = 1 / 3, 5


@dataclass(frozen=True)
class GroupMetrics:
    group: str
    texts: int
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class Merge:
    """Of the `texts` that have one of two labels, so many were `confused` with the other."""

    labels: tuple[Label, Label]
    texts: int
    confused: int


def by_group(
    truths: Sequence[Target], answers: Sequence[Target], groups: Groups
) -> tuple[float | None, tuple[GroupMetrics, ...]]:
    """The share of texts whose groups are right, and each group's figures, the lowest recall first."""
    if not groups:
        return None, ()

    def rolled_up(target: Target) -> set[str]:
        return {groups.get(label, NO_GROUP) for label in members(target)}

    pairs = [(rolled_up(truth), rolled_up(answer)) for truth, answer in zip(truths, answers, strict=True)]
    true, answered = (Counter(group for pair in pairs for group in pair[side]) for side in (0, 1))
    right = Counter(group for truth, answer in pairs for group in truth & answer)
    found = [
        GroupMetrics(name, true[name], _share(right[name], answered[name]), _share(right[name], true[name]))
        for name in sorted(true | answered)
    ]
    found.sort(key=lambda each: (each.recall is None, each.recall or 0))
    return sum(truth == answer for truth, answer in pairs) / len(pairs), tuple(found)


def merges(truths: Sequence[Target], answers: Sequence[Target], labels: Sequence[Label]) -> tuple[Merge, ...]:
    """The most confused first. Where a text has several labels, one must stand in the other's place."""
    known = {label: at for at, label in enumerate(labels)}
    texts, swaps = Counter(label for truth in truths for label in members(truth)), Counter[tuple[int, int]]()
    for truth, answer in zip(truths, answers, strict=True):
        differing = set(members(truth)) ^ set(members(answer))
        if len(members(truth)) == len(members(answer)) and len(differing) == 2 and differing <= known.keys():
            one, other = sorted(known[label] for label in differing)
            swaps[one, other] += 1
    found = (
        Merge((labels[one], labels[other]), texts[labels[one]] + texts[labels[other]], count)
        for (one, other), count in swaps.items()
    )
    likely = (each for each in found if each.confused >= max(MIN_CONFUSED, MIN_CONFUSED_SHARE * each.texts))
    return tuple(sorted(likely, key=lambda each: -each.confused / each.texts))


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
