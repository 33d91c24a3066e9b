"""Traces as users hold them: to replay under any threshold, to save, and to tune with."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ucpof.data.labels import Label
from ucpof.data.prediction import Prediction
from ucpof.errors import InputError
from ucpof.scoring.policy import Policy
from ucpof.state.trace_set import TraceSet
from ucpof.storage.folder import read_folder
from ucpof.storage.header import Header, check_header, explain
from ucpof.system.files import write_atomically

_HEADER = Header(format="ucpof-traces", version=2)


class _File(Header):
    policy: Policy
    recording: TraceSet


class Traces:
    """What both passes measured on labelled texts. Get them from `load` or `Classifier.trace`."""

    def __init__(self, recording: TraceSet, policy: Policy) -> None:
        self._recording = recording
        self._policy = policy

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Traces":
        """From a classifier's folder, or from a file that `save` or `ucpof trace` wrote."""
        source = Path(path).expanduser()
        if source.is_dir():
            fitted = read_folder(source)
            return cls(fitted.recording, fitted.policy)
        try:
            check_header(content := source.read_bytes(), _HEADER)
        except OSError as error:
            raise InputError(f"{source} cannot be read: {error.strerror}.") from None
        except ValueError as error:
            raise InputError(f"{source} {error}.") from None
        try:
            file = _File.model_validate_json(content)
            traces = cls(file.recording, file.policy)
            # Positions that point nowhere show only in use.
            _ = (
                traces.labels,
                file.recording.replay(replace(file.policy, threshold=-math.inf, fast_lane=None)),
            )
        except (ValueError, IndexError, ZeroDivisionError) as error:
            raise InputError(f"{source} is damaged: {explain(error)}. Record the traces again.") from None
        return traces

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one JSON file, atomically."""
        file = _File(**_HEADER.model_dump(), policy=self._policy, recording=self._recording)
        try:
            write_atomically(Path(path).expanduser(), file.model_dump_json().encode() + b"\n")
        except OSError as error:
            raise InputError(f"{os.fspath(path)} cannot be written: {error.strerror}.") from None

    def __len__(self) -> int:
        return len(self._recording.traces)

    @property
    def texts(self) -> Sequence[str]:
        return [trace.text for trace in self._recording.traces]

    @property
    def labels(self) -> Sequence[Label]:
        """The true label of each text."""
        return [self._recording.judge.labels_of(trace.first)[trace.label] for trace in self._recording.traces]

    def replay(self, threshold: float | None = None) -> list[Prediction]:
        """What the classifier answers for each text with its gate at `threshold`, or where it stands."""
        if threshold is not None and math.isnan(threshold):
            raise InputError("threshold is NaN. Give a number, or None for the classifier's own.")
        policy = self._policy if threshold is None else replace(self._policy, threshold=threshold)
        return self._recording.replay(policy)
