"""Fits a classifier again, on its own examples and with its own settings or another preset's."""

import json
import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ucpof.config import Config, flatten
from ucpof.config.presets import read_settings
from ucpof.data.labels import NO_LABEL, LabelFinder
from ucpof.data.texts import LabelledRow, text_hash
from ucpof.inference.pipeline import Pipeline
from ucpof.labelling.editing import check_editable
from ucpof.scoring.calibration import MIN_TRACES
from ucpof.system.progress import Progress
from ucpof.training.dataset import Dataset
from ucpof.training.fit import fit
from ucpof.training.fitted import Fitted
from ucpof.training.validation import hold_out

logger = logging.getLogger(__name__)

# Fewer sampled rows than this would calibrate worse than more examples do.
MIN_SAMPLED = 100


class ValidationRows(NamedTuple):
    """The rows to measure on. `left_out` is that of a `TraceSet`, for rows that are no longer among them."""

    rows: Sequence[LabelledRow]
    left_out: int = 0


async def refit(
    before: Fitted,
    overrides: Mapping[str, Any],
    validation: Sequence[LabelledRow] | None,
    progress: Progress,
    settings: Config | str | os.PathLike[str] | None = None,
    unlabelled: Sequence[str] | None = None,
) -> tuple[Fitted, Pipeline]:
    """`validation` and `unlabelled` take the place of the earlier rows and texts."""
    check_editable(before, "refitted")
    labels, others = before.model.scorer.labels, before.data.other_texts
    examples = [
        LabelledRow(example.text, before.task.target(labels, example.label), "examples")
        for example in before.data.examples
    ]
    own = _with_new_defaults(before)
    config = settings or own
    config = config if isinstance(config, Config) else _with_preset(own, config)
    measured = _earlier_rows(before) if validation is None else ValidationRows(validation)
    if validation is None:  # The folder is their only copy, so none may fall to the cap.
        most = max(len(measured.rows), config.fitting.validation_traces)
        config = config.updated({"fitting.validation_traces": most})
    dataset = Dataset(
        examples,
        measured.rows,
        before.labels,
        before.task,
        history=before.lasting_history,
        left_out=measured.left_out,
        other_texts=others if unlabelled is None else replace(others, unlabelled=tuple(unlabelled)),
    )
    config = _changed(config, overrides)
    dataset = dataset.visible(config)
    fitted, pipeline = await fit(dataset, config, progress, before.model.open_backend)
    if renewed := _renewed(before, fitted.config, overrides):
        logger.warning("It was fitted under an earlier release's defaults, and now has today's: %s.", renewed)
    if (sampled := len(others.sampled)) and fitted.trace_set.source == "examples":
        logger.warning(
            "The %d held-out rows are too few to calibrate on, so the examples did. They take over at %d.",
            sampled,
            sampled_rows_needed(fitted),
        )
    return replace(fitted, declared=before.declared, columns=before.columns), pipeline


def _with_new_defaults(before: Fitted) -> Config:
    default = flatten(Config().model_dump())
    return _changed(before.config, {key: default[key] for key in before.old_defaults})


def _renewed(before: Fitted, config: Config, overrides: Mapping[str, Any]) -> str:
    """The old defaults that a refit has replaced without being asked."""
    old, new = (flatten(each.model_dump()) for each in (before.config, config))
    return ", ".join(
        f"{key} is {'unset' if new[key] is None else json.dumps(new[key])} (it was {json.dumps(old[key])})"
        for key in before.old_defaults
        if new[key] != old[key] and key not in overrides
    )


def sampled_rows_needed(fitted: Fitted) -> int:
    """How many it takes before a refit measures on them, where it has no other validation rows."""
    return min(MIN_SAMPLED, len(fitted.data.examples)) if len(fitted.data.examples) >= MIN_TRACES else 0


def _earlier_rows(before: Fitted) -> ValidationRows:
    """The validation rows and the sampled ones, unless they are so few that the examples measure better."""
    finder = LabelFinder(before.labels)
    # No answer can be right for a label that the classifier lacks.
    sampled = [
        LabelledRow(each.text, finder.spelt(each.label) if finder.knows(each.label) else NO_LABEL, "sample")
        for each in before.data.other_texts.sampled
    ]
    own, enough = _own_rows(before, sampled), len(sampled) >= max(sampled_rows_needed(before), 1)
    unfair = set(before.lasting_history.biased).issuperset(text_hash(row.text) for row in own.rows)
    if enough and unfair:
        return ValidationRows(sampled)
    rows = [*own.rows, *sampled] if own.rows else []
    return (
        ValidationRows([]) if len(rows) < MIN_TRACES <= len(before.data.examples) else own._replace(rows=rows)
    )


def _own_rows(before: Fitted, sampled: Sequence[LabelledRow]) -> ValidationRows:
    """The part of the traces that came from a validation file, and that can still be measured.

    Sampled rows are only ever appended, so those that the last refit traced are the first ones. Where the
    next has a text of the file's, the two count as one.
    """
    trace_set, learnt = before.trace_set, before.data.learnt
    keys, left, traced = [text_hash(row.text) for row in sampled], Counter(trace_set.hashes), 0
    if trace_set.source == "examples" or left <= Counter(keys):
        return ValidationRows([])
    for key in keys:
        if key not in learnt and left[key] <= 0:
            break
        left[key], traced = left[key] - 1, traced + 1
    rows, finder = [], LabelFinder(before.labels)
    for key, trace in zip(trace_set.hashes, trace_set.traces, strict=True):
        if left[key] > 0 and key not in learnt and finder.knows(trace_set.target(trace)):
            left[key] -= 1
            rows.append(LabelledRow(trace.text, trace_set.target(trace), "traces"))
    marked = before.data.other_texts.out_of_scope
    counted_anew = hold_out(sampled[:traced], before.labels, before.data.examples, (), marked).left_out
    return ValidationRows(rows, max(trace_set.left_out - counted_anew, 0))


def _with_preset(config: Config, preset: str | os.PathLike[str]) -> Config:
    """What describes the user's task stays, where the preset has only the default for it.

    So does the embedder, which has to read the texts' language, unless the preset names another.
    """
    new, own, default = Config.load(preset), config.model_dump(), flatten(Config().model_dump())
    old = flatten(own)
    keys = ["seed", "prompt.task", "labels.names", "labels.descriptions", "shots.texts"]
    keys += ["text.html", "text.columns"]
    keys += ["model.device", "embedder.device"]
    if not any("name" in layer.get("embedder", {}) for layer in read_settings(preset)):
        keys += [f"embedder.{key}" for key in ("name", "revision", "path", "prefix")]
    values = flatten(new.model_dump())
    kept = {key: old[key] for key in keys if values[key] == default[key]}
    if new.abstention == Config().abstention:
        kept["abstention"] = own["abstention"]
    return new.updated(kept)


def _changed(config: Config, overrides: Mapping[str, Any]) -> Config:
    """Another model has other revisions and its own prefix, and is not in the old one's folder."""
    changed = config.updated(overrides)
    for table in ("model", "embedder"):
        if getattr(changed, table).name != getattr(config, table).name:
            config = config.updated({f"{table}.revision": None, f"{table}.path": None})
    if changed.embedder.name != config.embedder.name:
        config = config.updated({"embedder.prefix": "auto"})
    return config.updated(overrides)
