"""Takes texts out of every part of a classifier that holds them, or anything of them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ucpof.data.measurements import Trace
from ucpof.data.texts import normalize, text_hash
from ucpof.errors import InputError
from ucpof.labelling.editing import Edit, by_text, check_editable, settle
from ucpof.model.head import WORD
from ucpof.training.data import OtherTexts, TrainingData
from ucpof.training.fitted import Fitted
from ucpof.training.pool import MIN_TEXTS, as_stored
from ucpof.training.sample import LOST_ROWS
from ucpof.training.summary import without_quotes

Stays = Callable[[str], bool]


def plan_removing(fitted: Fitted, texts: Sequence[str]) -> Edit:
    """A text that was no example any more may still be in what was measured, and goes from there."""
    check_editable(fitted)
    forms = {normalize(text): normalize(as_stored(text)) for text in texts}
    gone = {*forms, *forms.values()}

    def stays(text: str) -> bool:
        return normalize(text) not in gone

    old, before = by_text(fitted.data.examples), fitted.data.other_texts
    kept = {text: examples for text, examples in old.items() if text not in gone}
    if old and not kept:
        raise InputError(
            "That would remove every example. For a zero-shot classifier, fit on the labels alone."
        )
    others = before.where(stays)
    if lost := {each.origin for each in before.sampled if not stays(each.text)}:
        sampled = (replace(each, fair=each.fair and each.origin not in lost) for each in others.sampled)
        others = replace(others, sampled=tuple(sampled))
    left = [*kept, *others.texts]
    held = set(map(normalize, held_texts(fitted)))
    absent = sum(held.isdisjoint(pair) for pair in forms.items())
    notes = [f"Examples: {len(old) - len(kept):,} removed, {absent:,} not there."]
    notes += _notes(fitted, others, set(map(text_hash, texts)), left)
    edit = settle(fitted, fitted.labels, kept, others, notes)
    return edit if held.isdisjoint(gone) else replace(edit, erased=_erased(fitted, texts, stays, left))


def _notes(fitted: Fitted, after: OtherTexts, hashes: set[str], left: Sequence[str]) -> Iterator[str]:
    before = fitted.data.other_texts
    if count := len(before.out_of_scope) - len(after.out_of_scope):
        yield f"Texts that fit no label: {count:,} removed."
    if count := len(before.unlabelled + before.spare) - len(after.unlabelled + after.spare):
        yield f"Unlabelled texts: {count:,} removed."
    if count := len(before.taught) - len(after.taught):
        yield f"Model-labelled texts: {count:,} removed."
    if count := len(before.set_aside) - len(after.set_aside):
        yield f"Texts that were set aside: {count:,} removed."
    if count := len(before.sampled) - len(after.sampled):
        unfair = " The rest of their sample is no fair one now, and can support no error guarantee."
        yield f"Held-out rows: {count:,} removed.{unfair * bool(after.sampled)}"
    if count := sum(text_hash(text) in hashes for text in set(left)):
        yield f"Texts that differ from these only in case or punctuation, and stay: {count:,}."
    taught = (text_hash(each.text) for each in before.taught if each.learnt)
    if fitted.model.fine_tuned and not hashes.isdisjoint(
        [*fitted.data.learnt, *taught, *fitted.history.removed]
    ):
        yield "What the fine-tuned embedder has learnt from them stays in its weights until you refit."


def held_texts(fitted: Fitted) -> Iterator[str]:
    yield from (each.text for each in fitted.data.examples)
    yield from fitted.data.other_texts.texts
    for trace in fitted.trace_set.traces:
        yield trace.text
        yield from (each.text for each in (trace.reflection.neighbors if trace.reflection else ()))
    yield from fitted.known_llm.prompts.probes if fitted.known_llm else ()


def _erased(fitted: Fitted, texts: Sequence[str], stays: Stays, left: Sequence[str]) -> Fitted:
    """All but the lists of texts and what is fitted on them, which follow the edit."""
    trace_set, left = fitted.trace_set, [*left, *(spec.name for spec in fitted.labels)]
    traces = tuple(_without_neighbors(trace, stays) for trace in trace_set.traces if stays(trace.text))
    if trace_set.source != "examples" and len(traces) < len(trace_set.traces):
        trace_set = replace(trace_set, flaw=LOST_ROWS)
    fitted = replace(
        fitted, trace_set=replace(trace_set, traces=traces), data=_without_rows(fitted.data, stays)
    )
    fitted = fitted.with_model(reader=fitted.model.reader.without(texts, left))
    if (llm := fitted.known_llm) and llm.prompts.probes:  # Some methods make them of the texts' words.
        own = _words(texts) - _words(left)
        probes = tuple(text for text in llm.prompts.probes if stays(text) and own.isdisjoint(_words([text])))
        llm = replace(llm, prompts=replace(llm.prompts, probes=probes))
        fitted = fitted.with_model(llm=llm) if fitted.model.llm else replace(fitted, idle_llm=llm)
    return without_quotes(fitted, left)


def _without_neighbors(trace: Trace, stays: Stays) -> Trace:
    if not (reflection := trace.reflection):
        return trace
    neighbors = tuple(each for each in reflection.neighbors if stays(each.text))
    return replace(trace, reflection=replace(reflection, neighbors=neighbors))


def _without_rows(data: TrainingData, stays: Stays) -> TrainingData:
    """Of the unlabelled texts' arrays. A text that loses a neighbor takes its place itself."""
    texts = data.other_texts.unlabelled
    kept = np.array(list(map(stays, texts)), bool)
    data = replace(data, other_texts=replace(data.other_texts, unlabelled=tuple(filter(stays, texts))))
    if kept.all() or not data.unlabelled_vectors.size:
        return data
    kept &= kept.sum() >= MIN_TEXTS
    places, neighbors = kept.cumsum() - 1, data.unlabelled_neighbors[kept]
    return replace(
        data,
        unlabelled_vectors=data.unlabelled_vectors[kept],
        unlabelled_leading=data.unlabelled_leading[kept],
        unlabelled_neighbors=np.where(kept[neighbors], places[neighbors], places[kept, None]),
    )


def _words(texts: Collection[str]) -> set[str]:
    return {word for text in texts for word in WORD.findall(normalize(text).casefold())}
