"""Fits again on what a classifier holds: its examples, labels, validation rows and settings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ucpof.config import Config
from ucpof.fitted import Fitted
from ucpof.fitting.fit import closed, fit
from ucpof.fitting.progress import Progress
from ucpof.texts import Given


async def refit(
    before: Fitted, overrides: Mapping[str, Any], validation: Sequence[Given] | None, progress: Progress
) -> Fitted:
    before.require_labels("refitted")
    labels = before.judge.labels
    examples = [Given(example.text, labels[example.label], "examples") for example in before.examples]
    if validation is None:
        recording = before.recording
        traces = () if recording.source == "examples" else recording.traces
        rows = (Given(trace.text, recording.judge.labels[trace.label], "traces") for trace in traces)
        validation = [row for row in rows if row.label in labels]
    config = _changed(before.config, overrides)
    fitted = await closed(fit(examples, before.labels, validation, config, progress))
    return replace(fitted, declared=before.declared)


def _changed(config: Config, overrides: Mapping[str, Any]) -> Config:
    """Another model has other revisions, and is not in the old one's folder."""
    changed = config.updated(overrides)
    for table in ("model", "embedder"):
        if getattr(changed, table).name != getattr(config, table).name:
            config = config.updated({f"{table}.revision": None, f"{table}.path": None})
    return config.updated(overrides)
