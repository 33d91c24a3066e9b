"""Labelled rows that are not examples: which of them can be measured, and their traces."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ucpof.data.examples import Example
from ucpof.data.labels import LabelFinder, LabelSpec, fits_no_label
from ucpof.data.texts import Item, LabelledRow, text_hash
from ucpof.errors import InputError
from ucpof.inference.pipeline import Pipeline
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.queries import Case, Query, QueryMaker
from ucpof.system.progress import Progress, in_chunks
from ucpof.training.fitted import Fitted
from ucpof.training.trace_set import TraceSet

logger = logging.getLogger(__name__)


class HeldOut(NamedTuple):
    """`rows` keep their repeats, as real traffic does. `left_out` is that of a `TraceSet`."""

    rows: list[Example]
    left_out: int
    notes: list[str]


def hold_out(
    rows: Sequence[LabelledRow],
    labels: Sequence[LabelSpec],
    examples: Sequence[Example],
    removed: Collection[str] = (),
    out_of_scope: Collection[str] = (),
) -> HeldOut:
    """Leaves out the texts that were learnt from: `examples`, `out_of_scope`, and the hashes `removed`.

    Only one row of such a text can have been moved to the examples. Its other rows will be answered as
    the example is, so they count as errors only where their label differs.
    """
    finder, known = LabelFinder(labels), {text_hash(example.text): example.label for example in examples}
    known |= dict.fromkeys(removed, -2) | dict.fromkeys(map(text_hash, out_of_scope), -1)
    kept, met, left_out = [], set(), 0
    for row in rows:
        key, label = (
            text_hash(row.text),
            -1 if fits_no_label(row.label) else finder.require(row.label, row.location),
        )
        if key not in known:
            kept.append(Example(row.text, label))
        elif key not in met or label != known[key]:
            met.add(key)
            left_out += 1
    note = f"Left out {len(rows) - len(kept):,} of {len(rows):,} validation rows, which repeat an example."
    return HeldOut(kept, left_out if kept else 0, [note] if left_out else [])


async def held_out_cases(
    rows: Sequence[Example], make_queries: QueryMaker, index: ExampleIndex, progress: Progress
) -> list[Case]:
    async def embed(texts: Sequence[str]) -> list[Query]:
        return await make_queries(list(map(Item, texts)))

    texts = sorted(dict.fromkeys(row.text for row in rows), key=len)
    queries = dict(zip(texts, await in_chunks("Embedding", texts, embed, progress, 64), strict=True))
    return [Case(queries[row.text], row.label, index) for row in rows]


async def record(
    rows: Sequence[LabelledRow], fitted: Fitted, pipeline: Pipeline, progress: Progress
) -> TraceSet:
    """New traces for a fitted classifier. Tuning fits no weight, so what has none is not scored."""
    model, others = fitted.model, fitted.data.other_texts
    rows = _not_self_trained(rows, others.unlabelled)
    kept, left_out, notes = hold_out(
        rows, model.labels, fitted.data.examples, fitted.history.removed, others.out_of_scope
    )
    if not kept:
        raise InputError(
            "There is no text to trace that is not one of the examples. Give other labelled texts."
        )
    for note in notes:
        logger.warning("%s", note)
    cases = await held_out_cases(kept, QueryMaker.of(model, pipeline.embedder), pipeline.index, progress)
    traces = [case.head_trace() for case in cases]
    if llm := model.llm:
        from ucpof.llm.tracing import Tracer

        tracer = Tracer(await pipeline.passes(), llm.scorer, model.config, llm.needs_content_free)
        traces = await pipeline.limiter.in_chunks("Measuring", cases, tracer.trace, progress)
    fingerprints = fitted.prompts_fingerprint, fitted.examples_fingerprint
    return fitted.with_source(TraceSet("recorded", *fingerprints, model.scorer, tuple(traces), left_out))


def _not_self_trained(rows: Sequence[LabelledRow], unlabelled: Sequence[str]) -> Sequence[LabelledRow]:
    """The head is surer of its own pseudo-labels than of new texts. A common text comes up in any sample."""
    copies, known = Counter(text_hash(row.text) for row in rows), set(map(text_hash, unlabelled))
    kept = [row for row in rows if (key := text_hash(row.text)) not in known or copies[key] > 1]
    advice = "To measure on them, refit with them as the validation rows."
    if rows and not kept:
        raise InputError(f"The classifier has self-trained on all of these texts. {advice}")
    if len(kept) < len(rows):
        logger.warning(
            "Left out %d rows that the classifier has self-trained on. %s", len(rows) - len(kept), advice
        )
    return kept
