"""Fits a classifier again, on its own examples and with its own settings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ucpof.backends import OpenBackend
from ucpof.config import Config
from ucpof.data.texts import LabelledRow, text_hash
from ucpof.fitting.dataset import Dataset
from ucpof.fitting.fit import fit
from ucpof.fitting.policy import MIN_TRACES
from ucpof.state.fitted import Fitted
from ucpof.system.progress import Progress


async def refit(
    before: Fitted,
    overrides: Mapping[str, Any],
    validation: Sequence[LabelledRow] | None,
    progress: Progress,
    open_backend: OpenBackend,
) -> Fitted:
    before.task.check_supports("refitted")
    labels = before.scorer.labels
    examples = [LabelledRow(example.text, labels[example.label], "examples") for example in before.examples]
    config = before.config
    left_out = before.trace_set.left_out if validation is None else 0
    if validation is None:
        validation = _earlier_rows(before)
        # The folder is their only copy, so none may fall to the cap.
        most = max(len(validation), config.fitting.validation_traces)
        config = config.updated({"fitting.validation_traces": most})
    config = _changed(config, overrides)
    dataset = Dataset(
        examples,
        validation,
        before.labels,
        history=before.lasting_history,
        left_out=left_out,
        other_texts=before.other_texts,
    )
    fitted = await fit(dataset, config, progress, open_backend)
    return replace(
        fitted, declared=before.declared, text_columns=before.text_columns, label_column=before.label_column
    )


def _earlier_rows(before: Fitted) -> list[LabelledRow]:
    """The validation rows, unless so many have become examples that the examples measure better."""
    trace_set, known = before.trace_set, {text_hash(example.text) for example in before.examples}
    traces = () if trace_set.source == "examples" else trace_set.traces
    rows = (LabelledRow(trace.text, trace_set.scorer.labels[trace.label], "traces") for trace in traces)
    kept = [row for row in rows if row.label in before.scorer.labels and text_hash(row.text) not in known]
    return [] if len(kept) < MIN_TRACES <= len(before.examples) else kept


def _changed(config: Config, overrides: Mapping[str, Any]) -> Config:
    """Another model has other revisions and its own prefix, and is not in the old one's folder."""
    changed = config.updated(overrides)
    for table in ("model", "embedder"):
        if getattr(changed, table).name != getattr(config, table).name:
            config = config.updated({f"{table}.revision": None, f"{table}.path": None})
    if changed.embedder.name != config.embedder.name:
        config = config.updated({"embedder.prefix": "auto"})
    return config.updated(overrides)
