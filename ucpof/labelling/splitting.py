"""Splits a label: a sheet of its texts, grouped by what they say, and what the filled-in sheet changes."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ucpof.data.labels import Label, LabelFinder, LabelSpec, Target, label_key, members, resolve_labels
from ucpof.data.texts import LabelledRow, normalize
from ucpof.errors import InputError
from ucpof.labelling.clusters import find_clusters
from ucpof.labelling.editing import Edit, plan_adding
from ucpof.labelling.relabelling import position_of, released
from ucpof.labelling.sheet import Sheet, sheet_cells
from ucpof.model.embedder import Embedder
from ucpof.model.queries import QueryMaker
from ucpof.system.progress import Progress
from ucpof.tables.names import PROPOSED_LABEL, SPLIT_FROM
from ucpof.training.changes import given_labels, learnt_labels
from ucpof.training.fitted import Fitted


async def split_sheet(fitted: Fitted, label: Label, count: int | None, progress: Progress) -> Sheet:
    """It has the validation rows too, or they would keep the old label."""
    label = fitted.labels[position_of(fitted, label)].label
    if not (count is None or (isinstance(count, int | np.integer) and count >= 2)):
        raise InputError(f"count must be a whole number of 2 or more, not {count!r}.")
    texts = list(
        {normalize(text): text for text, own in given_labels(fitted) if label in members(own)}.values()
    )
    if len(texts) < (count or 2):
        raise InputError(
            f"{label!r} has too few texts ({len(texts)}) for {count or 2} parts. Add examples first."
        )
    # Not the fine-tuned embedder, which has pulled the label's texts together.
    embedder = await Embedder.open(fitted.config.embedder, None, None, fitted.config.text)
    read = [each.text for each in await QueryMaker.of(fitted.model, embedder).read(texts)]
    vectors = np.array([each.vector for each in await embedder.embed_all(read, progress)])
    clusters = await asyncio.to_thread(find_clusters, vectors, read, count, fitted.config.seed)
    if len(clusters) < 2:
        clusters = await asyncio.to_thread(find_clusters, vectors, read, 2, fitted.config.seed)
    rows = [
        {"text": texts[at], SPLIT_FROM: label, PROPOSED_LABEL: cluster.name, **sheet_cells("split", None)}
        for cluster in clusters
        for at in cluster.rows
    ]
    names = dict.fromkeys([*fitted.model.scorer.labels, *(cluster.name for cluster in clusters)])
    return Sheet(["text"], [SPLIT_FROM, PROPOSED_LABEL], rows, list(names))


def plan_splitting(fitted: Fitted, rows: Sequence[LabelledRow], label: Label) -> Edit:
    """For the filled-in sheet. Its validation rows stay held out, under their new labels."""
    at = LabelFinder(fitted.labels).find(label)
    whole = LabelSpec(label) if at is None else fitted.labels[at]
    names = list(dict.fromkeys(name for row in rows for name in members(row.label)))
    # The labels that were merged into it can be had again.
    again = set(map(label_key, whole.former)) - {label_key(label)}
    known = released(fitted, [name for name in names if label_key(name) in again]).labels
    new = [replace(spec, group=whole.group) for spec in resolve_labels(known, names, {}, {})[len(known) :]]
    finder, typed = LabelFinder([*known, *new]), {normalize(row.text): row.label for row in rows}

    def relabelled(text: str, own: Target) -> Target:
        """In multi-label, a text keeps its other labels."""
        given, rest = typed[normalize(text)], (each for each in members(own) if each != whole.label)
        return finder.spelt((*given, *rest) if isinstance(given, tuple) else given)

    others, learnt = fitted.data.other_texts, {normalize(text): own for text, own in learnt_labels(fitted)}
    sampled = tuple(
        replace(each, label=relabelled(each.text, each.label))
        if normalize(each.text) in typed and whole.label in members(each.label)
        else each
        for each in others.sampled
    )
    held = {normalize(each.text) for each in sampled} - learnt.keys()
    free = (row for row in rows if normalize(row.text) not in held)
    rows = [row._replace(label=relabelled(row.text, learnt.get(normalize(row.text), ()))) for row in free]
    # A language model could not choose the new labels, so its word on these texts no longer counts.
    taught = tuple(each for each in others.taught if not (new and whole.label in members(each.label)))
    measured = {name for each in sampled for name in members(each.label)} & {
        spec.label for spec in (whole, *new)
    }
    start = replace(
        fitted.with_model(labels=(*known, *new)),
        data=replace(fitted.data, other_texts=replace(others, sampled=sampled, taught=taught)),
        declared=(*(each for each in fitted.declared if each != whole.label), *measured),
    )
    edit = plan_adding(start, rows)
    changed = sum(old != now for old, now in zip(others.sampled, sampled, strict=True))
    notes = [f"New label: {spec.label!r}." for spec in new]
    notes += [f"Validation rows: {changed:,} relabelled."] * bool(changed)
    return replace(edit, notes=[*edit.notes[:1], *notes, *edit.notes[1:]])
