"""Compares a classifier before and after a refit, row by row, on texts that neither has learnt from."""

import asyncio
import random
from collections.abc import Sequence
from contextlib import aclosing, suppress
from functools import partial

from ucpof.data.counting import are_right
from ucpof.data.prediction import Prediction, answer_of
from ucpof.data.texts import Item, LabelledRow, text_hash
from ucpof.errors import ConfigError, UcpofError
from ucpof.inference.pipeline import Pipeline
from ucpof.scoring.arrays import Bools
from ucpof.scoring.metrics import MAX_P_VALUE, Changes
from ucpof.system.progress import Progress, in_chunks
from ucpof.training.fitted import Fitted

# Where a language model may have to answer them, the comparison takes a sample of so many.
MAX_ROWS_FOR_A_MODEL = 200


async def compare(before: Fitted, after: Fitted, progress: Progress) -> str:
    """In words. The shares are of rows. The test takes each text once: its copies are no further evidence."""
    rows, before = _held_out(before, after), _placed_like(before, after)
    if not rows:
        return (
            "Before and after cannot be compared, because no labelled rows are held out from both. Refit "
            "with validation rows, or hold out a random sample."
        )
    sides = [(each, _replayed(each)) for each in (before, after)]
    if any(each.model.llm and any(r.text not in known for r in rows) for each, known in sides):
        rows = random.Random(0).sample(rows, min(len(rows), MAX_ROWS_FOR_A_MODEL))
    try:
        old, new = [await _right(each, known, rows, progress) for each, known in sides]
    except UcpofError as error:
        return f"Before and after cannot be compared. {error}"
    distinct = list({text_hash(row.text): at for at, row in enumerate(rows)}.values())
    changes = Changes.between(old[distinct], new[distinct])
    if min(changes.p_value, Changes(changes.broken, changes.fixed).p_value) > MAX_P_VALUE / 2:
        verdict = "which is within chance"
    else:
        verdict = f"so it is {'better' if changes.fixed > changes.broken else 'worse'} beyond chance"
    unfair = bool(after.trace_set.flaw)
    return (
        f"On the same {len(rows):,} held-out texts: {old.mean():.1%} right before, and {new.mean():.1%} "
        f"after. The refit fixes {changes.fixed:,} and breaks {changes.broken:,}, {verdict}."
    ) + " They are no fair sample, so both figures may be too high." * unfair


def _held_out(before: Fitted, after: Fitted) -> list[LabelledRow]:
    """The rows that the refit measured on, or else all validation rows."""
    sampled = [LabelledRow(each.text, each.label, "sample") for each in after.data.other_texts.sampled]
    rows = _validation(after) or sampled
    seen = {*before.data.learnt, *after.data.learnt, *before.history.removed}
    return [row for row in rows if text_hash(row.text) not in seen]


def _validation(fitted: Fitted) -> list[LabelledRow]:
    trace_set = fitted.trace_set
    traces = () if trace_set.source == "examples" else trace_set.traces
    return [LabelledRow(trace.text, trace_set.target(trace), "traces") for trace in traces if not trace.hash]


def _replayed(fitted: Fitted) -> dict[str, Prediction]:
    """The answers that its traces give, where those still hold."""
    if fitted.staleness or not (rows := _validation(fitted)):
        return {}
    return {row.text: each for row, each in zip(rows, fitted.trace_set.replay(fitted.rules), strict=True)}


async def _right(
    fitted: Fitted, known: dict[str, Prediction], rows: Sequence[LabelledRow], progress: Progress
) -> Bools:
    if texts := list(dict.fromkeys(row.text for row in rows if row.text not in known)):
        async with aclosing(await fitted.ready()) as pipeline:
            size = fitted.config.serving.concurrency
            results = await in_chunks("Comparing", texts, partial(_run, pipeline), progress, size)
        known = known | dict(zip(texts, results, strict=True))
    found = [known[row.text] for row in rows]
    return are_right((row.label for row in rows), map(answer_of, found), (each.abstained for each in found))


async def _run(pipeline: Pipeline, texts: Sequence[str]) -> list[Prediction]:
    return [result.prediction for result in await asyncio.gather(*map(pipeline.run, map(Item, texts)))]


def _placed_like(before: Fitted, after: Fitted) -> Fitted:
    """The old classifier, with those of its models that stayed running where they do now."""
    for table in ("model", "embedder"):
        old, new = (getattr(each.config, table).model_dump() for each in (before, after))
        for key in new if old["name"] == new["name"] else ():
            if new[key] != old[key]:
                with suppress(ConfigError):  # It refuses all but where a model runs.
                    before = before.with_overrides({f"{table}.{key}": new[key]}, saved=True)
    return before
