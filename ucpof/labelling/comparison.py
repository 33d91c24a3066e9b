"""Compares two classifiers row by row, on texts that neither has learnt from."""

import asyncio
import json
import random
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from ucpof.data.counting import are_right, as_counted
from ucpof.data.labels import NO_LABEL, LabelFinder, Target
from ucpof.data.prediction import Prediction, answer_of
from ucpof.data.texts import Item, LabelledRow, text_hash
from ucpof.errors import ConfigError, InputError, UcpofError
from ucpof.inference.pipeline import Pipeline
from ucpof.scoring.metrics import MAX_P_VALUE, Changes
from ucpof.system.progress import Progress, in_chunks
from ucpof.training.fitted import Fitted

# Where a language model may have to answer them, a refit's comparison takes a sample of so many.
MAX_ROWS_FOR_A_MODEL = 200


@dataclass(frozen=True)
class ChangedAnswer:
    text: str
    label: Target
    before: Target
    after: Target


@dataclass(frozen=True)
class Comparison:
    """On so many `texts`, without the rows that were `left_out` because one side has learnt them.

    `fixed` and `broken` have each text once, since its copies are no further evidence. `p_value` is that of a
    two-sided sign test on them. Without texts there is no accuracy, and `summary` says why.
    """

    summary: str
    texts: int = 0
    left_out: int = 0
    accuracy_before: float | None = None
    accuracy_after: float | None = None
    fixed: tuple[ChangedAnswer, ...] = ()
    broken: tuple[ChangedAnswer, ...] = ()
    p_value: float = 1.0
    within_chance: bool = True

    def to_dict(self) -> dict[str, Any]:
        """The same fields as plain JSON values."""
        return dict(json.loads(json.dumps(asdict(self))))


async def compare(
    before: Fitted, after: Fitted, rows: Sequence[LabelledRow], progress: Progress
) -> Comparison:
    if before.task.name != after.task.name:
        kinds = " and ".join(each.task.name.replace("_", "-") for each in (before, after))
        raise InputError(f"The two classifiers cannot be compared, since they are {kinds}.")
    if not (fresh := _fresh(rows, before, after)):
        raise InputError(
            "There is no row that neither classifier has learnt from. Give other labelled texts."
        )
    same = _same_labels(before, after)
    either = {spec.label: spec for spec in (*before.labels, *after.labels)}
    after.task.targets(list(either.values()), fresh)  # It refuses or reports the labels that neither has.
    old, new = [await _answers(each, {}, fresh, progress) for each in (before, after)]
    found = _counted(fresh, old, new, same, "texts", "The new one")
    count = len(rows) - len(fresh)
    note = f" Rows that one of them has learnt from are left out: {count:,}." * bool(count)
    return replace(found, left_out=count, summary=found.summary + note)


async def compare_refit(before: Fitted, after: Fitted, progress: Progress) -> Comparison:
    """On the rows that `after` was measured on, or else all validation rows. It raises nothing."""
    sampled = [LabelledRow(each.text, each.label, "sample") for each in after.data.other_texts.sampled]
    rows, before = _fresh(_validation(after) or sampled, before, after), _placed_like(before, after)
    if not rows:
        return Comparison(
            "Before and after cannot be compared, because no labelled rows are held out from both. Refit "
            "with validation rows, or hold out a random sample."
        )
    sides = [(each, _replayed(each)) for each in (before, after)]
    if any(each.model.llm and any(row.item not in known for row in rows) for each, known in sides):
        rows = random.Random(0).sample(rows, min(len(rows), MAX_ROWS_FOR_A_MODEL))
    try:
        old, new = [await _answers(each, known, rows, progress) for each, known in sides]
    except UcpofError as error:
        return Comparison(f"Before and after cannot be compared. {error}")
    found = _counted(rows, old, new, _same_labels(before, after), "held-out texts", "The refit")
    unfair = " They are no fair sample, so both figures may be too high." * bool(after.trace_set.flaw)
    return replace(found, summary=found.summary + unfair)


def _counted(
    rows: Sequence[LabelledRow],
    old: Sequence[Prediction],
    new: Sequence[Prediction],
    same: Callable[[Target], Target],
    noun: str,
    subject: str,
) -> Comparison:
    truths = [same(row.label) for row in rows]
    answers = [
        as_counted(truths, map(answer_of, side), (each.abstained for each in side), NO_LABEL)
        for side in (old, new)
    ]
    distinct = {(text_hash(row.text), row.choices): at for at, row in enumerate(rows)}.values()
    was, now = (are_right(truths, map(same, side), [False] * len(rows)) for side in answers)
    fixed, broken = (
        tuple(ChangedAnswer(rows[at].text, rows[at].label, answers[0][at], answers[1][at]) for at in some)
        for some in ([at for at in distinct if flags[at]] for flags in (now & ~was, was & ~now))
    )
    p_value = min(2 * Changes(max(len(fixed), len(broken)), min(len(fixed), len(broken))).p_value, 1.0)
    verdict = f"so it is {'better' if len(fixed) > len(broken) else 'worse'} beyond chance"
    verdict = "which is within chance" if (within := p_value > MAX_P_VALUE) else verdict
    summary = (
        f"On the same {len(rows):,} {noun}: {was.mean():.1%} right before, and {now.mean():.1%} after. "
        f"{subject} fixes {len(fixed):,} and breaks {len(broken):,}, {verdict}."
    )
    return Comparison(
        summary, len(rows), 0, float(was.mean()), float(now.mean()), fixed, broken, p_value, within
    )


def _same_labels(before: Fitted, after: Fitted) -> Callable[[Target], Target]:
    """One name for a renamed label. Labels that one side has merged count as one on both."""
    old, new = LabelFinder(before.labels), LabelFinder(after.labels)
    return lambda target: old.spelt(new.spelt(old.spelt(target)))


def _fresh(rows: Sequence[LabelledRow], before: Fitted, after: Fitted) -> list[LabelledRow]:
    seen = {key for each in (before, after) for key in (*each.data.learnt, *each.history.removed)}
    return [row for row in rows if text_hash(row.text) not in seen]


def _validation(fitted: Fitted) -> list[LabelledRow]:
    """Those of its traces, while they hold. There, a label that it has lost stands as `NO_LABEL`."""
    trace_set, finder = fitted.trace_set, LabelFinder(fitted.labels)
    lost = {each.text: each.label for each in fitted.data.other_texts.sampled if not finder.knows(each.label)}
    traces = () if trace_set.source == "examples" or fitted.staleness else trace_set.traces
    return [LabelledRow(each.text, lost.get(each.text, trace_set.target(each)), "traces") for each in traces]


def _replayed(fitted: Fitted) -> dict[Item, Prediction]:
    if not (rows := _validation(fitted)):
        return {}
    return {row.item: each for row, each in zip(rows, fitted.trace_set.replay(fitted.rules), strict=True)}


async def _answers(
    fitted: Fitted, known: dict[Item, Prediction], rows: Sequence[LabelledRow], progress: Progress
) -> list[Prediction]:
    if items := list(dict.fromkeys(row.item for row in rows if row.item not in known)):
        async with aclosing(await fitted.for_batch(item.text for item in items).ready()) as pipeline:
            size = fitted.config.serving.concurrency
            results = await in_chunks("Comparing", items, partial(_run, pipeline), progress, size)
        known = known | dict(zip(items, results, strict=True))
    return [known[row.item] for row in rows]


async def _run(pipeline: Pipeline, items: Sequence[Item]) -> list[Prediction]:
    return [result.prediction for result in await asyncio.gather(*map(pipeline.run, items))]


def _placed_like(before: Fitted, after: Fitted) -> Fitted:
    """The old classifier, with those of its models that stayed running where they do now."""
    for table in ("model", "embedder"):
        old, new = (getattr(each.config, table).model_dump() for each in (before, after))
        for key in new if old["name"] == new["name"] else ():
            if new[key] != old[key]:
                with suppress(ConfigError):  # It refuses all but where a model runs.
                    before = before.with_overrides({f"{table}.{key}": new[key]}, saved=True)
    return before
