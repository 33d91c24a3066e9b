"""Adds, relabels and removes examples. The prior follows at once; the policy waits for a refit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher, get_close_matches

from ucpof.backends import OpenBackend
from ucpof.config import Config
from ucpof.data.examples import Example, collapse, listing
from ucpof.data.labels import LabelFinder, LabelSpec, label_key, resolve_labels
from ucpof.data.texts import LabelledRow, normalize, text_hash
from ucpof.errors import InputError
from ucpof.features.embedding import Embedding
from ucpof.fitting.corpus import with_new_prior
from ucpof.fitting.layout import write_prompts
from ucpof.fitting.tracing import Tracer
from ucpof.inference.model_checks import check_model, open_embedder
from ucpof.inference.models import LanguageModel, pin_embedder
from ucpof.inference.passes import Passes
from ucpof.state.fitted import Fitted
from ucpof.state.prompts import NO_PROMPTS
from ucpof.state.scorer import Scorer
from ucpof.system.progress import Progress


@dataclass(frozen=True)
class Edit:
    """What a classifier would hold afterwards, and the change in words."""

    labels: tuple[LabelSpec, ...]
    examples: tuple[Example, ...]
    shots: tuple[Example, ...]
    notes: list[str]

    def changes(self, fitted: Fitted) -> bool:
        return (self.labels, self.examples) != (fitted.labels, fitted.examples)


def plan_adding(fitted: Fitted, rows: Sequence[LabelledRow]) -> Edit:
    """A text that is an example already takes the label given here, and keeps its place."""
    labels = resolve_labels(fitted.labels, (row.label for row in rows), {}, {})
    given, notes = collapse(rows, labels)
    old, new = _by_text(fitted.examples), _by_text(given)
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
    return _settle(fitted, labels, old | {text: new[text] for text in relabelled + added}, notes)


def refuse_misspelt_labels(fitted: Fitted, rows: Sequence[LabelledRow], confirmed: Sequence[str]) -> None:
    """For labels that were typed by hand. The `confirmed` ones are meant to be new."""
    finder, seen, found = LabelFinder(fitted.labels), set(map(label_key, confirmed)), []
    for row in rows:
        if (key := label_key(row.label)) not in seen and finder.find(row.label) is None:
            seen.add(key)
            if meant := [spec.label for spec in fitted.labels if _is_typo(key, label_key(spec.label))]:
                found.append(f"{row.location}: {row.label!r}. Did you mean {meant[0]!r}?")
    if found:
        raise InputError(
            listing("Nothing was saved, because a label looks misspelt:", found)
            + "\nCorrect the sheet. If a label really is new, confirm it with --new-label LABEL."
        )


def _is_typo(typed: str, label: str) -> bool:
    """One letter differs, or two in a long label. Labels with other numbers, as in `tier_3`, are others."""
    typed, label = (re.sub(r"[\s_-]", "", each) for each in (typed, label))
    length = max(len(typed), len(label))
    if re.findall(r"\d+", typed) != re.findall(r"\d+", label) or length < 3:
        return False
    same = sum(block.size for block in SequenceMatcher(None, typed, label).get_matching_blocks())
    return length - same <= (1 if length < 8 else 2)


def plan_removing(fitted: Fitted, texts: Sequence[str]) -> Edit:
    old, gone = _by_text(fitted.examples), {normalize(text) for text in texts}
    kept = {text: examples for text, examples in old.items() if text not in gone}
    if old and not kept:
        raise InputError(
            "That would remove every example. For a zero-shot classifier, run `ucpof fit --labels`."
        )
    removed = len(old) - len(kept)
    note = f"Examples: {removed:,} removed, {len(gone) - removed:,} not there."
    return _settle(fitted, fitted.labels, kept, [note])


def _by_text(examples: Sequence[Example]) -> dict[str, list[Example]]:
    grouped: dict[str, list[Example]] = {}
    for example in examples:
        grouped.setdefault(normalize(example.text), []).append(example)
    return grouped


def _labels(examples: Sequence[Example]) -> set[int]:
    return {example.label for example in examples}


def _settle(
    fitted: Fitted, labels: Sequence[LabelSpec], by_text: dict[str, list[Example]], notes: list[str]
) -> Edit:
    """Gold shots follow their examples. A label goes with its last example, unless the user listed it."""
    examples = [example for group in by_text.values() for example in group]
    used = _labels(examples)
    kept = [at for at, spec in enumerate(labels) if at in used or spec.label in fitted.declared]
    if len(kept) < 2:
        raise InputError("That would leave fewer than two labels, so nothing was changed.")
    gone = (spec.label for at, spec in enumerate(labels) if at not in kept)
    notes += [f"The label {label!r} has no examples left, and is gone." for label in gone]
    if bare := [repr(labels[at].label) for at in kept if at not in used]:
        notes.append(listing("These labels have no examples, so each keeps a full share of the prior:", bare))
        if fitted.policy.fast_lane is not None and fitted.uses_language_model:
            notes.append("The fast lane is off until they have some and you run `ucpof refit`.")
    groups = ((shot, by_text.get(normalize(shot.text), [])) for shot in fitted.shots)
    shots = [shot if shot in group else group[0] for shot, group in groups if group]
    if changed := sum(shot not in shots for shot in fitted.shots):
        notes.append(f"Gold shots changed with them: {changed} of {len(fitted.shots)}.")
    moved = {old: new for new, old in enumerate(kept)}
    examples, shots = ([Example(e.text, moved[e.label]) for e in group] for group in (examples, shots))
    return Edit(tuple(labels[at] for at in kept), tuple(examples), tuple(shots), notes)


async def apply_edit(
    fitted: Fitted,
    edit: Edit,
    where: Config,
    progress: Progress,
    open_backend: OpenBackend,
    embedding: Embedding | None = None,
) -> Fitted:
    """`where` says where the models run. The language model is opened only if the prompts change."""
    embedding = embedding or await open_embedder(fitted, where)
    config = _without_what_is_gone(fitted.config, edit)
    config = config if fitted.uses_embedder else pin_embedder(config, embedding)
    edited = replace(fitted, config=config, labels=edit.labels, shots=edit.shots, examples=edit.examples)
    edited = await with_new_prior(edited, fitted, embedding, progress)
    if fitted.tuned:
        before, after = (
            {text_hash(each.text) for each in group} for group in (fitted.examples, edit.examples)
        )
        removed = tuple(sorted(before.union(fitted.history.removed) - after))
        edited = replace(edited, history=replace(fitted.history, removed=removed))
    if fitted.uses_language_model and not edited.prior.counts.all():
        # The prior alone would hardly ever answer a label without examples.
        edited = replace(edited, policy=replace(edited.policy, fast_lane=None))
    if (edit.labels, edit.shots) == (fitted.labels, fitted.shots):
        return edited
    if not fitted.uses_language_model:  # What one once measured does not hold for these labels.
        scorer = Scorer(tuple(spec.label for spec in edit.labels), False, ())
        return replace(edited, model=None, prompts=NO_PROMPTS, shots=(), scorer=scorer)
    return await _with_new_prompts(edited, fitted, await LanguageModel.open(where, open_backend), progress)


async def _with_new_prompts(
    edited: Fitted, before: Fitted, model: LanguageModel, progress: Progress
) -> Fitted:
    backend, old = model.backend, before.prompts
    try:
        await check_model(Passes(model, old, before.labels, end_token=False), before)
        prompts = await write_prompts(
            backend, edited.config, old.layout, edited.labels, edited.shots, len(edited.examples)
        )
        prompts = replace(
            prompts,
            question=old.question,
            first_answer_note=old.first_answer_note,
            content_free=old.content_free,
            probes=old.probes,
        )
        tracer = await Tracer.start(model, prompts, edited.labels, edited.config, progress)
    finally:
        await backend.aclose()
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
