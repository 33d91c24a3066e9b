"""Traces as users hold them: to replay under any threshold, to save, and to tune with."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from ucpof.data.prediction import Prediction
from ucpof.errors import InputError
from ucpof.llm.policy import Policy
from ucpof.storage.folder import read_folder
from ucpof.storage.migrations import Header, check_header, explain, upgrade_traces
from ucpof.storage.schemas import TRACES
from ucpof.system.files import write_atomically
from ucpof.training.trace_set import TraceSet

_HEADER = Header(format="ucpof-traces", version=max(TRACES))


class Traces:
    """What both passes measured on labelled texts. Get them from `load` or `Classifier.trace`."""

    def __init__(self, trace_set: TraceSet, policy: Policy) -> None:
        self._trace_set = trace_set
        self._policy = policy

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Traces":
        """From a classifier's folder, or from a file that `save` or `ucpof trace` wrote."""
        source = Path(path).expanduser()
        if source.is_dir():
            fitted = read_folder(source)
            return cls(fitted.trace_set, fitted.policy)
        try:
            version = check_header(content := source.read_bytes(), _HEADER)
        except OSError as error:
            raise InputError(f"{source} cannot be read: {error.strerror}.") from None
        except ValueError as error:
            raise InputError(f"{source} {error}.") from None
        try:
            parts = upgrade_traces(from_json(content), version)
            traces = cls(parts["recording"], parts["policy"])
            # Positions that point nowhere show only in use.
            _ = traces.labels, parts["recording"].replay(Policy(threshold=-math.inf))
        except (ValueError, IndexError, ZeroDivisionError) as error:
            raise InputError(f"{source} is damaged: {explain(error)}. Record the traces again.") from None
        return traces

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one JSON file, atomically."""
        values = {"policy": self._policy, "recording": self._trace_set}
        parts = {key: schema.model_validate(values[key]) for key, schema in TRACES[_HEADER.version].items()}
        try:
            write_atomically(Path(path).expanduser(), to_json(dict(_HEADER) | parts, by_alias=True) + b"\n")
        except OSError as error:
            raise InputError(f"{os.fspath(path)} cannot be written: {error.strerror}.") from None

    def __len__(self) -> int:
        return len(self._trace_set.traces)

    @property
    def texts(self) -> Sequence[str]:
        return [trace.text for trace in self._trace_set.traces]

    @property
    def labels(self) -> Sequence[Any]:
        """The true label of each text, or in multi-label a tuple of them."""
        return list(map(self._trace_set.target, self._trace_set.traces))

    def replay(self, threshold: float | None = None) -> list[Prediction]:
        """What the classifier answers for each text with its gate at `threshold`, or where it stands."""
        if threshold is not None and math.isnan(threshold):
            raise InputError("threshold is NaN. Give a number, or None for the classifier's own.")
        policy = self._policy if threshold is None else replace(self._policy, threshold=threshold)
        return self._trace_set.replay(policy)


def trace_set_of(traces: Traces) -> TraceSet:
    """What the public class wraps."""
    if not isinstance(traces, Traces):
        raise InputError("traces must be a Traces value, such as Traces.load(path).")
    return traces._trace_set
