"""Plans what adding or relabelling examples makes of a classifier's texts and labels."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from ucpof.data.examples import LISTED, Example, listing
from ucpof.data.labels import (
    NO_LABEL,
    Label,
    LabelFinder,
    LabelSpec,
    fits_no_label,
    label_key,
    label_set,
    members,
    resolve_labels,
    target_key,
)
from ucpof.data.texts import LabelledRow, normalize, text_hash
from ucpof.errors import InputError
from ucpof.training.data import OtherTexts
from ucpof.training.fitted import Fitted


@dataclass(frozen=True)
class Edit:
    """What a classifier would hold afterwards, and the change in words.

    Where it removes texts, `erased` is the classifier without what it had measured or noted of them. Where
    it changes labels, it starts from the `relabelled` one, whose answers are the same but for their names.
    """

    labels: tuple[LabelSpec, ...]
    examples: tuple[Example, ...]
    shots: tuple[Example, ...]
    other_texts: OtherTexts
    notes: list[str]
    erased: Fitted | None = None
    relabelled: Fitted | None = None

    def changes(self, fitted: Fitted) -> bool:
        begun = bool(self.erased or self.relabelled)
        return begun or self.teaches(fitted) or self.other_texts != fitted.data.other_texts

    def teaches(self, fitted: Fitted) -> bool:
        """Whether the head has to follow."""
        before = fitted.labels, fitted.data.examples, fitted.data.other_texts.learnt
        return (self.labels, self.examples, self.other_texts.learnt) != before


def check_editable(fitted: Fitted, what: str = "given examples") -> None:
    fitted.task.check_supports(what)
    if fitted.model.exported:
        raise InputError(
            f"An exported classifier cannot be {what}. Change the one that it was exported from, and "
            "export it again."
        )


def plan_adding(fitted: Fitted, rows: Sequence[LabelledRow]) -> Edit:
    """A text that is an example already takes the label given here, and keeps its place.

    One that fits no label is marked so instead, and one that is held out stays held out.
    """
    check_editable(fitted)
    held_out = {text_hash(each.text) for each in fitted.data.other_texts.held_out} - fitted.data.learnt
    free = [row for row in rows if not held_out or text_hash(row.text) not in held_out]
    labels, new, marked, notes = _read(fitted, free)
    if count := len(rows) - len(free):
        notes.append(f"Rows that were not added, because their texts are held out for validation: {count:,}.")
    old = {text: examples for text, examples in by_text(fitted.data.examples).items() if text not in marked}
    known_marks = {normalize(text): text for text in fitted.data.other_texts.out_of_scope}
    marks = [words for text, words in known_marks.items() if text not in new]
    marks += [words for text, words in marked.items() if text not in known_marks]
    if marked or len(marks) != len(known_marks):
        notes.insert(0, f"Texts that fit no label: {len(marks):,} now, {len(known_marks):,} before.")
    added = [text for text in new if text not in old]
    relabelled = [text for text in new if text in old and _labels(new[text]) != _labels(old[text])]
    same = len(new) - len(added) - len(relabelled)
    counts = f"{len(added):,} added, {len(relabelled):,} relabelled, {same:,} there already"
    notes.insert(0, f"Examples: {counts}.")
    known = [str(spec.label) for spec in fitted.labels]
    for spec in labels[len(known) :]:
        close = get_close_matches(str(spec.label), known, n=1, cutoff=0.8)
        hint = f" If it is a misspelling of {close[0]!r}, correct the file and add it again." if close else ""
        notes.append(f"New label: {spec.label!r}.{hint}")
    others, again = fitted.data.other_texts, new.keys() | marked.keys()
    aside = tuple(each for each in others.set_aside if normalize(each.text) not in again)
    others = replace(others, out_of_scope=tuple(marks), set_aside=aside)
    return settle(fitted, labels, old | {text: new[text] for text in relabelled + added}, others, notes)


def _read(
    fitted: Fitted, rows: Sequence[LabelledRow]
) -> tuple[tuple[LabelSpec, ...], dict[str, list[Example]], dict[str, str], list[str]]:
    """The labels, the examples and the texts that fit no label by their normal form, and notes."""
    seen = (label for row in rows for label in members(row.label))
    labels = resolve_labels(fitted.labels, seen, {}, {})
    rows = [row._replace(label=NO_LABEL) if fits_no_label(row.label) else row for row in rows]
    given, notes = fitted.task.collapse(rows, [*labels, LabelSpec(NO_LABEL)])
    examples = by_text([each for each in given if len(labels) not in fitted.task.positions(each.label)])
    marked = {text: group[0].text for text, group in by_text(given).items() if text not in examples}
    return labels, examples, marked, notes


def refuse_new_labels(fitted: Fitted, rows: Sequence[LabelledRow], confirmed: Sequence[str]) -> None:
    """For a sheet, where a typo, a note or a spreadsheet's date is likelier than a new label."""
    finder, seen, found = LabelFinder(fitted.labels), set(map(label_key, confirmed)), list[str]()
    spellings = {label_key(spec.label): spec.label for spec in fitted.labels} | {"fits no label": NO_LABEL}
    dated = any(re.search(r"\d[-/.:]\d", key) for key in spellings)
    for typed, location in ((label, row.location) for row in rows for label in members(row.label)):
        if (key := label_key(typed)) not in seen and finder.find(typed) is None:
            seen.add(key)
            if dated and re.search(r"\d", key):  # The nearest spelling says nothing about these.
                hint = " The spreadsheet may have made a date of a label."
            else:
                close = get_close_matches(key, spellings, n=1, cutoff=0.75) if len(found) < LISTED else []
                hint = f" Did you mean {spellings[close[0]]!r}?" if close else ""
            found.append(f"{location}: {typed!r}.{hint}")
    if found:
        raise InputError(
            listing("Nothing was saved, because the sheet has labels that the classifier lacks:", found)
            + "\nCorrect or empty those cells. If a label really is new, confirm it with --new-label LABEL."
        )


def with_kept_labels(
    fitted: Fitted, rows: Sequence[LabelledRow], covered: Collection[Label]
) -> list[LabelledRow]:
    """For rows that speak only of the `covered` labels: an example keeps its others."""
    keys, labels = target_key(LabelFinder(fitted.labels).spelt(tuple(covered))), fitted.model.scorer.labels
    old = {normalize(each.text): fitted.task.target(labels, each.label) for each in fitted.data.examples}

    def kept(text: str) -> list[Label]:
        return [each for each in members(old.get(normalize(text), ())) if label_key(each) not in keys]

    return [row._replace(label=label_set([*members(row.label), *kept(row.text)])) for row in rows]


def plan_unlearning(fitted: Fitted, hashes: Collection[str]) -> Edit:
    """Takes the texts with these hashes from the examples and the marked texts, even the last."""
    kept = [example for example in fitted.data.examples if text_hash(example.text) not in hashes]
    marks = tuple(text for text in fitted.data.other_texts.out_of_scope if text_hash(text) not in hashes)
    return settle(
        fitted, fitted.labels, by_text(kept), replace(fitted.data.other_texts, out_of_scope=marks), []
    )


def by_text(examples: Sequence[Example]) -> dict[str, list[Example]]:
    grouped: dict[str, list[Example]] = {}
    for example in examples:
        grouped.setdefault(normalize(example.text), []).append(example)
    return grouped


def _labels(examples: Sequence[Example]) -> set[int]:
    return {example.label for example in examples}


def settle(
    fitted: Fitted,
    labels: Sequence[LabelSpec],
    groups: dict[str, list[Example]],
    others: OtherTexts,
    notes: list[str],
) -> Edit:
    """Gold shots follow their examples. A label goes with its last example, unless the user listed it."""
    examples = [example for group in groups.values() for example in group]
    if others.taught:  # A person's label takes the place of a model's.
        others = others.without_model_labels(set(map(text_hash, (*groups, *others.out_of_scope))))
    task = fitted.task
    used = {at for code in _labels(examples) for at in task.positions(code)}
    kept = [at for at, spec in enumerate(labels) if at in used or spec.label in fitted.declared]
    if len(kept) < 2:
        raise InputError("That would leave fewer than two labels, so nothing was changed.")
    gone = (spec.label for at, spec in enumerate(labels) if at not in kept)
    notes += [f"The label {label!r} has no examples left, and is gone." for label in gone]
    if bare := [repr(labels[at].label) for at in kept if at not in used]:
        notes.append(listing("These labels have no examples yet, and are known only by name:", bare))
        if fitted.model.llm and fitted.model.llm.policy.fast_lane:
            notes.append("The fast lane is off until they have some and you refit.")
    pairs = ((shot, groups.get(normalize(shot.text), [])) for shot in fitted.data.shots)
    shots = [shot if shot in group else group[0] for shot, group in pairs if group]
    if changed := sum(shot not in shots for shot in fitted.data.shots):
        notes.append(f"Gold shots changed with them: {changed} of {len(fitted.data.shots)}.")
    moved = {old: new for new, old in enumerate(kept)}
    codes = {code: task.code(moved[at] for at in task.positions(code)) for code in _labels(examples)}
    examples, shots = ([Example(e.text, codes[e.label]) for e in group] for group in (examples, shots))
    return Edit(tuple(labels[at] for at in kept), tuple(examples), tuple(shots), others, notes)
