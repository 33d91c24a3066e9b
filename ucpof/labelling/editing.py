"""Adds, relabels and removes examples. The prior follows at once; the policy waits for a refit."""

import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from difflib import SequenceMatcher, get_close_matches

from ucpof.config import Config
from ucpof.data.examples import Example, listing
from ucpof.data.labels import (
    NO_LABEL,
    LabelFinder,
    LabelSpec,
    fits_no_label,
    label_key,
    members,
    resolve_labels,
)
from ucpof.data.texts import LabelledRow, normalize, text_hash
from ucpof.errors import InputError
from ucpof.inference.model_checks import check_model, open_embedder
from ucpof.llm.backends import OpenBackend
from ucpof.llm.language_model import LanguageModel, pin_embedder
from ucpof.llm.layout import write_prompts
from ucpof.llm.multi_label import passes_for
from ucpof.llm.prompts import NO_PROMPTS
from ucpof.llm.scorer import Scorer
from ucpof.llm.tracing import Tracer
from ucpof.model.embedder import Embedder
from ucpof.system.progress import Progress
from ucpof.training.corpus import with_new_prior
from ucpof.training.fitted import Fitted, OtherTexts


@dataclass(frozen=True)
class Edit:
    """What a classifier would hold afterwards, and the change in words."""

    labels: tuple[LabelSpec, ...]
    examples: tuple[Example, ...]
    shots: tuple[Example, ...]
    other_texts: OtherTexts
    notes: list[str]

    def changes(self, fitted: Fitted) -> bool:
        return self.teaches(fitted) or self.other_texts != fitted.other_texts

    def teaches(self, fitted: Fitted) -> bool:
        """Whether the prior has to follow."""
        before = fitted.labels, fitted.examples, fitted.other_texts.out_of_scope
        return (self.labels, self.examples, self.other_texts.out_of_scope) != before


def check_editable(fitted: Fitted, what: str = "given examples") -> None:
    fitted.task.check_supports(what)
    if fitted.exported:
        raise InputError(
            f"An exported classifier cannot be {what}. Change the one that it was exported from, and run "
            "`ucpof export` again."
        )


def learnt_texts(fitted: Fitted) -> set[str]:
    """The hashes of the examples, and of the texts that are marked as fitting no label."""
    return set(map(text_hash, [*(each.text for each in fitted.examples), *fitted.other_texts.out_of_scope]))


def plan_adding(fitted: Fitted, rows: Sequence[LabelledRow]) -> Edit:
    """A text that is an example already takes the label given here, and keeps its place.

    One that fits no label is marked so instead, and one that is held out stays held out.
    """
    check_editable(fitted)
    held_out = {text_hash(each.text) for each in fitted.other_texts.sampled} - learnt_texts(fitted)
    free = [row for row in rows if not held_out or text_hash(row.text) not in held_out]
    labels, new, marked, notes = _read(fitted, free)
    if count := len(rows) - len(free):
        notes.append(f"Rows that were not added, because their texts are held out for validation: {count:,}.")
    old = {text: examples for text, examples in _by_text(fitted.examples).items() if text not in marked}
    known_marks = {normalize(text): text for text in fitted.other_texts.out_of_scope}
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
    others = replace(fitted.other_texts, out_of_scope=tuple(marks))
    return _settle(fitted, labels, old | {text: new[text] for text in relabelled + added}, others, notes)


def _read(
    fitted: Fitted, rows: Sequence[LabelledRow]
) -> tuple[tuple[LabelSpec, ...], dict[str, list[Example]], dict[str, str], list[str]]:
    """The labels, the examples and the texts that fit no label by their normal form, and notes."""
    seen = (label for row in rows for label in members(row.label))
    labels = resolve_labels(fitted.labels, seen, {}, {})
    rows = [row._replace(label=NO_LABEL) if fits_no_label(row.label) else row for row in rows]
    given, notes = fitted.task.collapse(rows, [*labels, LabelSpec(NO_LABEL)])
    examples = _by_text([each for each in given if len(labels) not in fitted.task.positions(each.label)])
    marked = {text: group[0].text for text, group in _by_text(given).items() if text not in examples}
    return labels, examples, marked, notes


def refuse_misspelt_labels(fitted: Fitted, rows: Sequence[LabelledRow], confirmed: Sequence[str]) -> None:
    """For labels that were typed by hand. The `confirmed` ones are meant to be new."""
    finder, seen, found = LabelFinder(fitted.labels), set(map(label_key, confirmed)), []
    spellings = [(label_key(spec.label), spec.label) for spec in fitted.labels]
    spellings += [("fits no label", NO_LABEL), ("no label", NO_LABEL)]
    for typed, location in ((label, row.location) for row in rows for label in members(row.label)):
        key = label_key(typed)
        if key not in seen and finder.find(typed) is None:
            seen.add(key)
            if meant := [label for spelling, label in spellings if _is_typo(key, spelling)]:
                found.append(f"{location}: {typed!r}. Did you mean {meant[0]!r}?")
    if found:
        raise InputError(
            listing("Nothing was saved, because a label looks misspelt:", found)
            + "\nCorrect the sheet. If a label really is new, confirm it with --new-label LABEL."
        )


def _is_typo(typed: str, label: str) -> bool:
    """One letter differs, or two in a long label. Labels with other numbers, as in `tier_3`, are others."""
    typed, label = (re.sub(r"[\s_()-]", "", each) for each in (typed, label))
    length = max(len(typed), len(label))
    if re.findall(r"\d+", typed) != re.findall(r"\d+", label) or length < 3:
        return False
    same = sum(block.size for block in SequenceMatcher(None, typed, label).get_matching_blocks())
    return length - same <= (1 if length < 8 else 2)


def plan_removing(fitted: Fitted, texts: Sequence[str]) -> Edit:
    """From the examples and the marked texts. A text that is neither goes from the held-out rows."""
    check_editable(fitted)
    old, gone, others = _by_text(fitted.examples), {normalize(text) for text in texts}, fitted.other_texts
    kept = {text: examples for text, examples in old.items() if text not in gone}
    if old and not kept:
        raise InputError(
            "That would remove every example. For a zero-shot classifier, run `ucpof fit --labels`."
        )
    marks = tuple(text for text in others.out_of_scope if normalize(text) not in gone)
    released = set(map(text_hash, gone)) - learnt_texts(fitted)
    sampled = tuple(each for each in others.sampled if text_hash(each.text) not in released)
    removed = len(old) - len(kept)
    notes = [f"Examples: {removed:,} removed, {len(gone) - removed:,} not there."]
    if count := len(others.out_of_scope) - len(marks):
        notes.append(f"Texts that fit no label: {count:,} removed.")
    if count := len(others.sampled) - len(sampled):
        unfair = f" The other {len(sampled):,} are no fair sample now, and can support no error guarantee."
        notes.append(f"Held-out rows: {count:,} removed.{unfair * bool(sampled)}")
    return _settle(fitted, fitted.labels, kept, replace(others, out_of_scope=marks, sampled=sampled), notes)


def plan_unlearning(fitted: Fitted, hashes: Collection[str]) -> Edit:
    """Takes the texts with these hashes from the examples and the marked texts, even the last."""
    kept = [example for example in fitted.examples if text_hash(example.text) not in hashes]
    marks = tuple(text for text in fitted.other_texts.out_of_scope if text_hash(text) not in hashes)
    return _settle(fitted, fitted.labels, _by_text(kept), replace(fitted.other_texts, out_of_scope=marks), [])


def _by_text(examples: Sequence[Example]) -> dict[str, list[Example]]:
    grouped: dict[str, list[Example]] = {}
    for example in examples:
        grouped.setdefault(normalize(example.text), []).append(example)
    return grouped


def _labels(examples: Sequence[Example]) -> set[int]:
    return {example.label for example in examples}


def _settle(
    fitted: Fitted,
    labels: Sequence[LabelSpec],
    by_text: dict[str, list[Example]],
    others: OtherTexts,
    notes: list[str],
) -> Edit:
    """Gold shots follow their examples. A label goes with its last example, unless the user listed it."""
    examples = [example for group in by_text.values() for example in group]
    task = fitted.task
    used = {at for code in _labels(examples) for at in task.positions(code)}
    kept = [at for at, spec in enumerate(labels) if at in used or spec.label in fitted.declared]
    if len(kept) < 2:
        raise InputError("That would leave fewer than two labels, so nothing was changed.")
    gone = (spec.label for at, spec in enumerate(labels) if at not in kept)
    notes += [f"The label {label!r} has no examples left, and is gone." for label in gone]
    if bare := [repr(labels[at].label) for at in kept if at not in used]:
        notes.append(listing("These labels have no examples yet, and are known only by name:", bare))
        if fitted.policy.fast_lane is not None and fitted.uses_language_model:
            notes.append("The fast lane is off until they have some and you run `ucpof refit`.")
    groups = ((shot, by_text.get(normalize(shot.text), [])) for shot in fitted.shots)
    shots = [shot if shot in group else group[0] for shot, group in groups if group]
    if changed := sum(shot not in shots for shot in fitted.shots):
        notes.append(f"Gold shots changed with them: {changed} of {len(fitted.shots)}.")
    moved = {old: new for new, old in enumerate(kept)}
    codes = {code: task.code(moved[at] for at in task.positions(code)) for code in _labels(examples)}
    examples, shots = ([Example(e.text, codes[e.label]) for e in group] for group in (examples, shots))
    return Edit(tuple(labels[at] for at in kept), tuple(examples), tuple(shots), others, notes)


async def apply_edit(
    fitted: Fitted,
    edit: Edit,
    where: Config,
    progress: Progress,
    open_backend: OpenBackend,
    embedder: Embedder | None = None,
    borrow_model: Callable[[], Awaitable[LanguageModel]] | None = None,
) -> Fitted:
    """`where` says where the models run. The language model is opened only if the prompts change.

    `borrow_model` gives one that is open, and stays open.
    """
    edited = _with_other_texts(fitted, edit.other_texts)
    if not edit.teaches(fitted):
        return edited
    embedder = embedder or await open_embedder(fitted, where)
    config = _without_what_is_gone(fitted.config, edit)
    config = config if fitted.uses_embedder else pin_embedder(config, embedder)
    edited = replace(edited, config=config, labels=edit.labels, shots=edit.shots, examples=edit.examples)
    edited = await with_new_prior(edited, fitted, embedder, progress)
    if (cutoff := fitted.policy.cutoff) and cutoff.offsets:
        known = dict(zip(fitted.scorer.labels, cutoff.offsets, strict=True))
        cutoff = replace(cutoff, offsets=tuple(known.get(spec.label, 0.0) for spec in edit.labels))
        edited = replace(edited, policy=replace(edited.policy, cutoff=cutoff))
    if fitted.tuned:
        before, after = (
            {text_hash(each.text) for each in group} for group in (fitted.examples, edit.examples)
        )
        removed = tuple(sorted(before.union(fitted.history.removed) - after))
        edited = replace(edited, history=replace(edited.history, removed=removed))
    if fitted.uses_language_model and not edited.prior.counts.all():
        # The prior alone would hardly ever answer a label without examples.
        edited = replace(edited, policy=replace(edited.policy, fast_lane=None))
    if (edit.labels, edit.shots) == (fitted.labels, fitted.shots):
        return edited
    if not fitted.uses_language_model:  # What one once measured does not hold for these labels.
        scorer = Scorer(tuple(spec.label for spec in edit.labels), False, (), task=fitted.scorer.task)
        return replace(edited, model=None, prompts=NO_PROMPTS, shots=(), scorer=scorer)
    if borrow_model:
        return await _with_new_prompts(edited, fitted, await borrow_model(), progress)
    model = await LanguageModel.open(where, open_backend)
    async with aclosing(model.backend):
        return await _with_new_prompts(edited, fitted, model, progress)


def _with_other_texts(fitted: Fitted, others: OtherTexts) -> Fitted:
    """A sample that loses rows is no fair one, and traces no longer hold once their labels are corrected."""
    before, trace_set, history = fitted.other_texts.sampled, fitted.trace_set, fitted.history
    kept = {text_hash(each.text) for each in others.sampled}
    if len(others.sampled) < len(before):
        history = replace(history, selected=tuple(sorted(kept.union(history.selected))))
    changed = {text_hash(each.text) for each in set(before).difference(others.sampled)}
    if trace_set.source != "examples" and not changed.isdisjoint(trace_set.hashes):
        traces = tuple(trace for trace in trace_set.traces if text_hash(trace.text) not in changed - kept)
        trace_set = replace(trace_set, traces=traces, examples="")
    return replace(fitted, other_texts=others, history=history, trace_set=trace_set)


async def _with_new_prompts(
    edited: Fitted, before: Fitted, model: LanguageModel, progress: Progress
) -> Fitted:
    backend, old, task = model.backend, before.prompts, before.scorer.task
    await check_model(passes_for(task)(model, old, before.labels, False, task), before)
    prompts = await write_prompts(
        backend, edited.config, old.layout, edited.labels, edited.shots, len(edited.examples), task
    )
    prompts = replace(
        prompts,
        question=old.question,
        first_answer_note=old.first_answer_note,
        content_free=old.content_free,
        probes=old.probes,
    )
    tracer = await Tracer.start(model, prompts, edited.labels, edited.config, progress, task)
    return replace(edited, prompts=prompts, scorer=replace(tracer.scorer, penalty=before.scorer.penalty))


def _without_what_is_gone(config: Config, edit: Edit) -> Config:
    """A refit would refuse settings that name a label or a shot that no longer exists."""
    finder, values = LabelFinder(edit.labels), config.model_dump()
    for field, table in values["labels"].items():
        values["labels"][field] = {
            label: words for label, words in table.items() if finder.find(label) is not None
        }
    if config.shots.texts:
        values["shots"]["texts"] = [shot.text for shot in edit.shots]
    return Config.model_validate(values)
