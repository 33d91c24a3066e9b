"""Plans renaming, merging, removing and describing labels. One mapping of labels reaches every part.

Most parts hold a label's position. Those that hold the label itself are mapped in `_mapped`.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ucpof.config import Config
from ucpof.data.examples import Example, listing
from ucpof.data.labels import (
    NO_LABEL,
    Label,
    LabelFinder,
    LabelSpec,
    Target,
    as_label,
    check_label,
    derive_name,
    fits_no_label,
    label_key,
    label_set,
    members,
    resolve_labels,
)
from ucpof.data.measurements import Trace
from ucpof.errors import InputError
from ucpof.labelling.editing import Edit, by_text, check_editable, settle
from ucpof.training.data import SetAside
from ucpof.training.fitted import Fitted

Move = Callable[[Target], Target]

# In a labels file, this takes a name, description or group away. An empty cell leaves it as it is.
CLEAR = "-"


def position_of(fitted: Fitted, label: Label) -> int:
    """Of a present label. An old name is refused, lest a change reach more than was meant."""
    check_editable(fitted, "given other labels")
    finder = LabelFinder(fitted.labels)
    at = finder.require(check_label(label, "label"), "Nothing was changed")
    if label_key(now := fitted.labels[at].label) != label_key(label):
        raise InputError(f"Nothing was changed: {label!r} has become {now!r}. Use that name.")
    return at


def plan_renaming(fitted: Fitted, old: Label, new: Label) -> Edit:
    """The words that the models read stay as they are until a refit, and so does every answer."""
    spec, new = fitted.labels[at := position_of(fitted, old)], _checked(new)
    if repr(new) == repr(spec.label):
        return _as_it_is(fitted, [])
    if (other := _present(fitted, new)) not in (None, at):
        raise InputError(
            f"There is a label {fitted.labels[other or 0].label!r} already. Merge the two instead."
        )
    after, notes = _renamed(fitted, at, new), [f"Renamed {spec.label!r} to {new!r}. No answer changes."]
    words = resolve_labels(fitted.labels, (), fitted.config.labels.names, {})[at].name
    if words == derive_name(spec.label):
        after = _with_settings(after, new, name=derive_name(new))
        if derive_name(new) != spec.name:
            notes.append(f"Until the next refit, the models read it as {spec.name!r}.")
    _check_labels(after.labels, after.config)
    return _as_it_is(after, notes, relabelled=after)


def plan_merging(fitted: Fitted, labels: Iterable[Label], into: Label) -> Edit:
    """`into` is one of them, another label, or a new one."""
    places, into = [position_of(fitted, label) for label in labels], _checked(into)
    present = _present(fitted, into)
    places = list(dict.fromkeys([present, *places] if present is not None else places))
    if len(places) < 2:
        raise InputError("Name at least two different labels to merge. For one, rename it.")
    specs, counts = [fitted.labels[at] for at in places], fitted.model.head.counts
    into = into if present is None else specs[0].label
    start = _renamed(fitted, places[0], into)
    # A label without examples is known by its words alone.
    about = (s.description or s.name * (not counts[at]) for at, s in zip(places, specs, strict=True))
    former = (name for spec in specs for name in (*spec.former, spec.label))
    merged = LabelSpec(
        into,
        derive_name(into) if present is None else specs[0].name,
        "; ".join(dict.fromkeys(words.rstrip(".") for words in about if words)),
        next((spec.group for spec in specs if spec.group), ""),
        tuple(dict.fromkeys(name for name in former if label_key(name) != label_key(into))),
    )
    start = _with_settings(start, into, description="", **({"name": ""} if present is None else {}))
    notes = [f"Merged {', '.join(repr(spec.label) for spec in specs)} into {into!r}."]
    if len({spec.group for spec in specs}) > 1:
        notes.append(f"Their groups differed, and it is in {merged.group!r}.")
    after = tuple(merged if at == places[0] else spec for at, spec in enumerate(start.labels))
    return _moved(start, after, dict.fromkeys(places[1:], places[0]), notes)


def plan_dropping(fitted: Fitted, label: Label) -> Edit:
    """Its texts then fit no label, so the validation rows stay a complete sample."""
    at = position_of(fitted, label)
    return _moved(fitted, fitted.labels, {at: None}, [f"Removed the label {fitted.labels[at].label!r}."])


def plan_updating(fitted: Fitted, given: Sequence[LabelSpec]) -> Edit:
    """Groups change no answer. Names and descriptions are learnt at once."""
    check_editable(fitted, "given other labels")
    finder, specs, start, seen = LabelFinder(fitted.labels), list(fitted.labels), fitted, set[int]()
    for spec in given:
        if not isinstance(spec, LabelSpec):
            raise InputError(f"Each label to update must be a LabelSpec, not {type(spec).__name__}.")
        if (at := finder.require(spec.label, "Nothing was changed")) in seen:
            raise InputError(f"Nothing was changed: {specs[at].label!r} is listed twice, under two names.")
        seen.add(at)
        said = {field: vars(spec)[field].strip() for field in ("name", "description", "group")}
        new: dict[str, Any] = {
            field: "" if words == CLEAR else words for field, words in said.items() if words
        }
        specs[at] = replace(specs[at], **new)
        start = _with_settings(start, specs[at].label, **{field: "" for field in new if field != "group"})
    labels, notes = _check_labels(specs, start.config), []
    for field in "name", "description", "group":
        count = sum(
            vars(old)[field] != vars(new)[field] for old, new in zip(fitted.labels, labels, strict=True)
        )
        notes += [f"{field.capitalize()}s changed: {count:,}."] * bool(count)
    if any(spec.group for spec in labels) and (alone := [repr(s.label) for s in labels if not s.group]):
        notes.append(listing("These labels have no group:", alone))
    if labels == fitted.labels and start.config == fitted.config:
        return _as_it_is(fitted, notes)
    grouped = (replace(old, group=new.group) for old, new in zip(fitted.labels, labels, strict=True))
    start = start.with_model(labels=tuple(grouped))
    if start.labels != labels:  # No fingerprint of the head has the descriptions.
        start = replace(start, trace_set=replace(start.trace_set, prompts=""))
    return replace(_as_it_is(start, notes, relabelled=start), labels=labels)


def released(fitted: Fitted, names: Iterable[Label]) -> Fitted:
    """To plan with, where former labels are to be new ones. The words that they had are then free too."""
    keys = set(map(label_key, names))
    labels = [
        replace(s, former=tuple(x for x in s.former if label_key(x) not in keys)) for s in fitted.labels
    ]
    if tuple(labels) == fitted.labels:
        return fitted
    finder = LabelFinder(labels)
    words = {label: name for label, name in fitted.config.labels.names.items() if finder.knows(label)}
    return fitted.with_model(labels=resolve_labels(labels, (), words, {}))


def _checked(label: Label) -> Label:
    if fits_no_label(label := check_label(label, "The new label")):
        raise InputError(f"{label!r} is no label. To mark a label's texts so, remove the label.")
    return label.strip() if isinstance(label, str) else label


def _check_labels(specs: Sequence[LabelSpec], config: Config) -> tuple[LabelSpec, ...]:
    """As they are, and as a refit will name them."""
    finder = LabelFinder(specs)
    names = {label: name for label, name in config.labels.names.items() if finder.knows(label)}
    resolve_labels(specs, (), names, {})
    return resolve_labels(specs, (), {}, {})


def _present(fitted: Fitted, label: Label) -> int | None:
    return LabelFinder([replace(spec, former=()) for spec in fitted.labels]).find(label)


def _as_it_is(fitted: Fitted, notes: list[str], relabelled: Fitted | None = None) -> Edit:
    data = fitted.data
    return Edit(fitted.labels, data.examples, data.shots, data.other_texts, notes, relabelled=relabelled)


def _renamed(fitted: Fitted, at: int, new: Label) -> Fitted:
    """What was measured still holds, and so takes the new fingerprints."""
    old, key = fitted.labels[at].label, label_key(new)
    specs = list(fitted.labels)
    specs[at] = replace(specs[at], label=new, former=(*specs[at].former, old))
    labels = tuple(replace(s, former=tuple(x for x in s.former if label_key(x) != key)) for s in specs)
    move, trace_set = _move({old: new}), fitted.trace_set
    quoted = re.compile(rf"(?<!\w){re.escape(repr(old))}(?!\w)" if isinstance(old, str) else "(?!)")
    summary, *notes = (quoted.sub(lambda _: repr(new), each) for each in (fitted.summary, *fitted.notes))

    def scoring(part: Any) -> Any:
        return part and replace(
            part, scorer=replace(part.scorer, labels=tuple(map(move, part.scorer.labels)))
        )

    after = replace(
        _mapped(fitted, {old: new}).with_model(labels=labels, llm=scoring(fitted.model.llm)),
        idle_llm=scoring(fitted.idle_llm),
        summary=summary,
        notes=tuple(notes),
    )
    holding = {
        "prompts": after.prompts_fingerprint * (trace_set.prompts == fitted.prompts_fingerprint),
        "examples": after.examples_fingerprint * (trace_set.examples == fitted.examples_fingerprint),
    }
    traces = tuple(_with_neighbors(trace, move) for trace in trace_set.traces)
    audits = fitted.valid_audits
    return replace(
        after,
        trace_set=replace(scoring(trace_set), traces=traces, **holding),
        audits=replace(audits, fingerprint=after.answers_fingerprint) if audits else fitted.audits,
    )


def _moved(
    start: Fitted, labels: Sequence[LabelSpec], places: Mapping[int, int | None], notes: list[str]
) -> Edit:
    """The labels in `places` go, and their texts get the label at the other position, or none."""
    task, data = start.task, start.data
    mapping = {labels[at].label: NO_LABEL if to is None else labels[to].label for at, to in places.items()}
    start = _mapped(start, mapping)

    def moved(example: Example) -> Example:
        kept = (places.get(at, at) for at in task.positions(example.label))
        return Example(example.text, task.code(at for at in kept if at is not None))

    examples, others = list(dict.fromkeys(map(moved, data.examples))), start.data.other_texts
    groups = by_text([each for each in examples if each.label >= 0])
    marks = [group[0].text for text, group in by_text(examples).items() if text not in groups]
    if marks and start.config.prior.kind == "embedding":
        others = replace(others, out_of_scope=(*others.out_of_scope, *marks))
        notes.append(f"Its examples are now marked as fitting no label: {len(marks):,}.")
    elif marks:
        aside = tuple(SetAside(text, NO_LABEL) for text in marks)
        others = replace(others, set_aside=(*others.set_aside, *aside))
        notes.append(f"Its examples are set aside: {len(marks):,}.")
    if count := sum(a != b for a, b in zip(data.other_texts.sampled, others.sampled, strict=True)):
        notes.append(f"Validation rows that changed with it: {count:,}.")
    # No other label goes for having no examples.
    staying = tuple(spec.label for at, spec in enumerate(labels) if at not in places)
    shots = tuple(each for each in map(moved, data.shots) if each.label >= 0)
    edit = settle(
        replace(start, declared=staying, data=replace(data, shots=shots)), labels, groups, others, []
    )
    _check_labels(edit.labels, start.config)
    return replace(edit, notes=notes, relabelled=start)


def _mapped(fitted: Fitted, mapping: Mapping[Label, Label]) -> Fitted:
    """The texts beside the examples, the labels that the user listed, and the settings that name one."""
    move, finder, settings = _move(mapping), LabelFinder(fitted.labels), fitted.config.labels

    def row(each: Any) -> Any:
        return replace(each, label=move(finder.spelt(each.label))) if hasattr(each, "label") else each

    def keyed(table: Mapping[str, str]) -> dict[str, str]:
        """What was said of a label that goes is not said of the one that stays."""
        now = ((move(own := finder.spelt(label)), own, words) for label, words in table.items())
        return {str(to): words for to, own, words in now if to == own or not (to == NO_LABEL or has(to))}

    def has(label: Target) -> bool:
        return any(spec.label == label and spec.label not in mapping for spec in fitted.labels)

    others = fitted.data.other_texts
    lists: dict[str, Any] = {
        name: tuple(map(row, some)) for name, some in vars(others).items() if isinstance(some, tuple)
    }
    tables = {"names": keyed(settings.names), "descriptions": keyed(settings.descriptions)}
    return replace(
        fitted.with_model(
            config=fitted.config.model_copy(update={"labels": settings.model_copy(update=tables)})
        ),
        data=replace(fitted.data, other_texts=replace(others, **lists)),
        declared=tuple(dict.fromkeys(x for label in fitted.declared for x in members(move(label)))),
    )


def _move(mapping: Mapping[Label, Label]) -> Move:
    def move(target: Target) -> Target:
        if isinstance(target, tuple):
            return label_set(each for label in target for each in members(move(label)))
        return mapping.get(target, target)

    return move


def _with_neighbors(trace: Trace, move: Move) -> Trace:
    if not (reflection := trace.reflection):
        return trace
    targets = (
        (each, move(each.label if each.labels is None else each.labels)) for each in reflection.neighbors
    )
    neighbors = tuple(
        replace(each, label=as_label(to), labels=to if isinstance(to, tuple) else None)
        for each, to in targets
    )
    return replace(trace, reflection=replace(reflection, neighbors=neighbors))


def _with_settings(fitted: Fitted, label: Label, **fields: str) -> Fitted:
    """A refit puts `labels.names` and `labels.descriptions` over the labels' own. Empty words go."""
    finder, settings, tables = LabelFinder(fitted.labels), fitted.config.labels, {}
    for field, words in fields.items():
        table = {k: v for k, v in vars(settings)[f"{field}s"].items() if finder.find(k) != finder.find(label)}
        tables[f"{field}s"] = table | ({str(label): words} if words else {})
    return fitted.with_model(
        config=fitted.config.model_copy(update={"labels": settings.model_copy(update=tables)})
    )
