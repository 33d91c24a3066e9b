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
from ucpof.model.scorer import Rules
from ucpof.scoring.calibration import Calibration
from ucpof.storage.migrations import TRACES, Parts, check_header, explain, upgrade
from ucpof.storage.values import build, dump
from ucpof.system.files import write_atomically
from ucpof.training.saving import build_trace_set, dump_trace_set, read_folder
from ucpof.training.trace_set import TraceSet


class Traces:
    """What both passes measured on labelled texts. Get them from `load` or `Classifier.trace`."""

    def __init__(self, trace_set: TraceSet, rules: Rules) -> None:
        self._trace_set, self._rules = trace_set, rules

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Traces":
        """From a classifier's folder, or from a file that `save` wrote."""
        source = Path(path).expanduser()
        if source.is_dir():
            fitted = read_folder(source)
            return cls(fitted.trace_set, fitted.rules)
        try:
            version = check_header(content := source.read_bytes(), TRACES)
        except OSError as error:
            raise InputError(f"{source} cannot be read: {error.strerror}.") from None
        except ValueError as error:
            raise InputError(f"{source} {error}.") from None
        try:
            parts = upgrade(from_json(content), TRACES, version)
            traces = cls(build_trace_set(parts["recording"]), _rules(parts))
            _ = traces.labels, traces.replay(-math.inf)  # Positions that point nowhere show only in use.
        except (ValueError, LookupError, TypeError, AttributeError, ZeroDivisionError) as error:
            raise InputError(f"{source} is damaged: {explain(error)}. Record the traces again.") from None
        return traces

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one JSON file, atomically."""
        policy = self._rules.policy
        parts = {
            "policy": policy and dump(type(policy), policy),
            "calibration": dump(Calibration, self._rules.calibration),
            "recording": dump_trace_set(self._trace_set),
        }
        try:
            write_atomically(Path(path).expanduser(), to_json(dict(TRACES) | parts) + b"\n")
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
        rules = self._rules
        if rules.policy and threshold is not None:
            rules = replace(rules, policy=replace(rules.policy, threshold=threshold))
        return self._trace_set.replay(rules)


def _rules(parts: Parts) -> Rules:
    calibration = build(Calibration, parts["calibration"], "calibration")
    if parts["policy"] is None:
        return Rules(calibration)
    from ucpof.llm.policy import Policy

    return Rules(calibration, build(Policy, parts["policy"], "policy"))


def trace_set_of(traces: Traces) -> TraceSet:
    """What the public class wraps."""
    if not isinstance(traces, Traces):
        raise InputError("traces must be a Traces value, such as Traces.load(path).")
    return traces._trace_set
