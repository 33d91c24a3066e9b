"""Fits a classifier again, on its own examples and with its own settings or another preset's."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ucpof.config import Config, flatten
from ucpof.config.presets import read_settings
from ucpof.data.texts import LabelledRow
from ucpof.inference.pipeline import Pipeline
from ucpof.labelling.editing import check_editable
from ucpof.system.progress import Progress
from ucpof.training.dataset import Dataset
from ucpof.training.fit import fit
from ucpof.training.fitted import Fitted
from ucpof.training.sample import Sample

logger = logging.getLogger(__name__)


async def refit(
    before: Fitted,
    overrides: Mapping[str, Any],
    validation: Sample,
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
    dataset = Dataset(
        examples,
        validation,
        before.labels,
        before.task,
        history=before.history,
        other_texts=others
        if unlabelled is None
        else replace(others, unlabelled=tuple(unlabelled), spare=(), asked=0),
    )
    config = _changed(config, overrides)
    dataset = dataset.visible(config)
    fitted, pipeline = await fit(dataset, config, progress, before.model.open_backend)
    if renewed := _renewed(before, fitted.config, overrides):
        logger.warning("It was fitted under an earlier release's defaults, and now has today's: %s.", renewed)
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


def _with_preset(config: Config, preset: str | os.PathLike[str]) -> Config:
    """What describes the user's task stays, where the preset has only the default for it.

    So does the embedder, which has to read the texts' language, unless the preset names another.
    """
    new, own, default = Config.load(preset), config.model_dump(), flatten(Config().model_dump())
    old = flatten(own)
    keys = ["seed", "prompt.task", "labels.names", "labels.descriptions", "shots.texts"]
    keys += [f"text.{key}" for key in ("html", "own_words", "spelling", "check_language", "columns")]
    keys += ["model.device", "embedder.device"]
    if not any("name" in layer.get("embedder", {}) for layer in read_settings(preset)):
        keys += [f"embedder.{key}" for key in ("name", "by_language", "revision", "path", "prefix")]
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
