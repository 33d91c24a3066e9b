"""Labels as users give them, and the names that the model scores for them."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, cast

import numpy as np

from ucpof.errors import ConfigError, InputError
from ucpof.scoring.arrays import to_mask

Label = str | int | float | bool
# What a text is answered with: one label, or in multi-label a tuple that `label_set` has sorted.
Target = Label | tuple[Label, ...]

# In place of a label, this marks a text as out of scope.
NO_LABEL = "(fits no label)"
MAX_LABELS = 10_000
MAX_LABEL_CHARACTERS = 1_000


@dataclass(frozen=True)
class LabelSpec:
    """A label, the words that the model scores for it (derived if empty), what it means, and its group.

    The `former` labels were renamed to it or merged into it, and are read as it.
    """

    label: Label
    name: str = ""
    description: str = ""
    group: str = ""
    former: tuple[Label, ...] = ()


def check_label(value: object, location: str) -> Label:
    """`value` as a plain Python label, or an error that names `location`."""
    if isinstance(value, np.generic):
        value = value.item()
    missing = value is None or (isinstance(value, float) and not math.isfinite(value))
    if missing or (isinstance(value, str) and not value.strip()):
        raise InputError(f"{location}: the label is missing ({value!r}). Give it a label or remove it.")
    if not isinstance(value, str | int | float):
        several = isinstance(value, list | tuple | set | frozenset | np.ndarray)
        raise InputError(
            f"{location}: a label must be one string or number, not {type(value).__name__}."
            + " For several labels a text, fit with multi_label=True." * several
        )
    if isinstance(value, str):
        if len(value) > MAX_LABEL_CHARACTERS:
            raise InputError(
                f"{location}: the label has {len(value):,} characters; the limit is "
                f"{MAX_LABEL_CHARACTERS:,}. Are texts and labels swapped?"
            )
        if re.search("[\ud800-\udfff]", value):
            raise InputError(f"{location}: the label {value!r} is not valid Unicode.")
    return value


def label_key(label: Label) -> str:
    """What stays of a label without stray spaces, letter case and a spreadsheet's `.0`."""
    key = " ".join(unicodedata.normalize("NFC", str(label)).split()).casefold()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", key)


def label_set(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Each once and in a fixed order, so that equal sets are equal tuples."""
    return tuple(sorted(dict.fromkeys(labels), key=lambda label: (label_key(label), repr(label))))


def members(target: Target) -> tuple[Label, ...]:
    return target if isinstance(target, tuple) else () if fits_no_label(target) else (target,)


def target_key(target: Target) -> frozenset[str]:
    """Equal for all spellings of the same labels."""
    return frozenset(map(label_key, members(target)))


def as_label(target: Target) -> Label:
    """Several labels as one text, in the form in which a table's cell is read."""
    if not isinstance(target, tuple):
        return target
    if any(re.search(r"[;|#,\n]|^[\[({]", str(label)) for label in target):
        return json.dumps(target, ensure_ascii=False)
    return "; ".join(map(str, target)) or NO_LABEL


def fits_no_label(label: Target) -> bool:
    """Whether it is `NO_LABEL`, however that was typed. An empty set is an answer like any other."""
    return not isinstance(label, tuple) and label_key(label).replace("_", " ").strip("()") == NO_LABEL.strip(
        "()"
    )


def derive_name(label: Label) -> str:
    """`card_arrival` and `__label__card_arrival` both become `card arrival`."""
    return " ".join(str(label).removeprefix("__label__").replace("_", " ").split()) or str(label).strip()


class LabelFinder:
    """Finds a label's position, also where another file spells it `"2"` for `2` or `Spam` for `spam`.

    A former label is found too, unless a present one has its name.
    """

    def __init__(self, specs: Sequence[LabelSpec]) -> None:
        self._labels = [spec.label for spec in specs]
        self._exact = {spec.label: position for position, spec in enumerate(specs)}
        self._loose: dict[str, list[int]] = {}
        for position, spec in enumerate(specs):
            self._loose.setdefault(label_key(spec.label), []).append(position)
        former = {label_key(label): [at] for at, spec in enumerate(specs) for label in spec.former}
        self._loose = former | self._loose

    def find(self, label: Label) -> int | None:
        if label in self._exact:
            return self._exact[label]
        matches = self._loose.get(label_key(label), [])
        return matches[0] if len(matches) == 1 else None

    def require(self, label: Target, location: str) -> int:
        """A label's position, or for a set a bit mask of positions."""
        if isinstance(label, tuple):
            return to_mask(self.require(each, location) for each in label)
        position = self.find(label)
        if position is None:
            raise InputError(
                f"{location}: {label!r} is not one of the classifier's labels. {self.hint(label)}"
            )
        return position

    def spelt(self, target: Target) -> Target:
        """In the classifier's spelling. A label that it lacks stays as given."""

        def one(label: Label) -> Label:
            at = self.find(label)
            return self._labels[at] if at is not None else NO_LABEL if fits_no_label(label) else label

        return label_set(map(one, target)) if isinstance(target, tuple) else one(target)

    def knows(self, target: Target) -> bool:
        return all(self.find(label) is not None for label in members(target))

    def hint(self, label: Label) -> str:
        known = [str(known) for known in self._exact]
        if close := get_close_matches(str(label), known, n=1):
            return f"Did you mean {close[0]!r}?"
        return f"The labels are {', '.join(map(repr, known[:12]))}{', ...' if len(known) > 12 else '.'}"


def resolve_labels(
    declared: Iterable[LabelSpec | Label],
    seen: Iterable[Label],
    names: Mapping[str, str],
    descriptions: Mapping[str, str],
) -> tuple[LabelSpec, ...]:
    """The declared labels, then the other ones seen in examples, each with a name of its own."""
    specs: list[LabelSpec] = []
    for position, entry in enumerate(declared):
        spec = entry if isinstance(entry, LabelSpec) else LabelSpec(entry)
        specs.append(replace(spec, label=check_label(spec.label, f"label_set[{position}]")))
        if fits_no_label(spec.label):
            raise InputError(
                f"{spec.label!r} marks a text that has no label. Take it off the list of labels."
            )
    finder = LabelFinder(specs)
    specs += [LabelSpec(label) for label in dict.fromkeys(seen) if finder.find(label) is None]
    if len(specs) < 2:
        raise InputError(f"A classifier needs at least two labels, and there are {len(specs)}.")
    if len(specs) > MAX_LABELS:
        raise InputError(
            f"There are {len(specs):,} labels; the limit is {MAX_LABELS:,}. Is this the right label column?"
        )

    finder = LabelFinder(specs)
    for field, table in (("name", names), ("description", descriptions)):
        for label, words in table.items():
            found = finder.find(label)
            if found is None:
                raise ConfigError(f"labels.{field}s: there is no label {label!r}. {finder.hint(label)}")
            specs[found] = replace(specs[found], **cast("dict[str, Any]", {field: words}))

    named: dict[str, LabelSpec] = {}
    for spec in specs:
        name = " ".join(spec.name.split()) or derive_name(spec.label)
        if name in named:
            raise InputError(
                f"The labels {named[name].label!r} and {spec.label!r} have the same name, {name!r}, so the "
                "model cannot tell them apart. Merge them, or give one another name under labels.names."
            )
        description, group = (" ".join(words.split()) for words in (spec.description, spec.group))
        named[name] = replace(spec, name=name, description=description, group=group)
    if len({spec.label for spec in specs}) < len(specs):
        twice = next(a.label for i, a in enumerate(specs) if any(a.label == b.label for b in specs[:i]))
        raise InputError(f"The label {twice!r} is listed twice. List each label once.")
    return tuple(named.values())
