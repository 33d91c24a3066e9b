"""Says what differs between two versions of a classifier, and tells their labels apart across renames."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from ucpof.data.labels import NO_LABEL, Label, LabelFinder, LabelSpec, Target, members, target_key
from ucpof.data.texts import normalize
from ucpof.training.fitted import Fitted

_NAMED = 3


def learnt_labels(fitted: Fitted) -> list[tuple[str, Target]]:
    """The examples, and then the texts that fit no label."""
    data, labels = fitted.data, fitted.model.scorer.labels
    labelled = [(each.text, fitted.task.target(labels, each.label)) for each in data.examples]
    return labelled + [(text, NO_LABEL) for text in data.other_texts.out_of_scope]


def given_labels(fitted: Fitted) -> list[tuple[str, Target]]:
    """The validation rows too."""
    return [*((each.text, each.label) for each in fitted.data.other_texts.sampled), *learnt_labels(fitted)]


def carried_to(labels: Sequence[LabelSpec]) -> Callable[[Target], Target]:
    """What becomes of an earlier version's label among these: it is renamed, merged, or gone."""
    finder = LabelFinder(labels)

    def carried(target: Target) -> Target:
        left = tuple(each for each in members(target) if finder.knows(each))
        return finder.spelt(left if isinstance(target, tuple) else target if left else NO_LABEL)

    return carried


def describe_change(before: Fitted | None, after: Fitted) -> str:
    """It quotes no text, so that erasing one need not touch it."""
    if before is None:
        return "Fitted."
    found = [*_labels(before, after), *_texts(before, after)]
    same_head = np.array_equal(before.model.head.bias, after.model.head.bias)
    if before.speeds != after.speeds or not (same_head or after.staleness):
        found.insert(0, "fitted")
    elif (before.rules, len(before.trace_set.traces)) != (after.rules, len(after.trace_set.traces)):
        found += ["tuned"] * (not after.staleness)
    if after.valid_audits and not found and before.audits != after.audits:
        found.append("audited")
    words = "; ".join(found) or "settings changed"
    return f"{words[0].upper()}{words[1:]}."


def _labels(before: Fitted, after: Fitted) -> Iterator[str]:
    finder, sources = LabelFinder(after.labels), dict[int | None, list[LabelSpec]]()
    for spec in before.labels:
        sources.setdefault(finder.find(spec.label), []).append(spec)
    if gone := sources.pop(None, []):
        yield f"removed the label {_named(spec.label for spec in gone)}"
    if new := [spec.label for at, spec in enumerate(after.labels) if at not in sources]:
        yield f"added the label {_named(new)}"
    pairs = [(sources[at], spec) for at, spec in enumerate(after.labels) if at in sources]
    for old, spec in pairs:
        if len(old) > 1:
            yield f"merged {_named(each.label for each in old)} into {spec.label!r}"
        elif repr(old[0].label) != repr(spec.label):
            yield f"renamed {old[0].label!r} to {spec.label!r}"
    for field in "name", "description", "group":
        changed = [s.label for old, s in pairs if len(old) == 1 and vars(old[0])[field] != vars(s)[field]]
        if changed:
            yield f"changed the {field} of {_named(changed)}"


def _texts(before: Fitted, after: Fitted) -> Iterator[str]:
    carried = carried_to(after.labels)
    old = {normalize(text): target_key(carried(label)) for text, label in learnt_labels(before)}
    new = {normalize(text): target_key(label) for text, label in learnt_labels(after)}
    held_out = len(after.data.other_texts.sampled) - len(before.data.other_texts.sampled)
    pool = len(after.data.other_texts.unlabelled) - len(before.data.other_texts.unlabelled)
    for count, noun, verb in (
        (len(new.keys() - old.keys()), "example", "added"),
        (sum(new.get(text, label) != label for text, label in old.items()), "example", "relabelled"),
        (len(old.keys() - new.keys()), "example", "removed"),
        (abs(held_out), "validation row", "added" if held_out > 0 else "removed"),
        (abs(pool), "unlabelled text", "added" if pool > 0 else "removed"),
    ):
        if count:
            yield f"{verb} {count:,} {noun}{'s' * (count != 1)}"


def _named(labels: Iterable[Label]) -> str:
    every = list(map(repr, labels))
    return ", ".join(every[:_NAMED]) + f" and {len(every) - _NAMED:,} more" * (len(every) > _NAMED)
