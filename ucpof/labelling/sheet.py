"""A sheet for a person to label, as `review` and `suggest` write it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ucpof.data.labels import NO_LABEL, Label, as_label
from ucpof.errors import InputError
from ucpof.labelling.suggestions import Suggestion
from ucpof.tables.by_task import answer_columns
from ucpof.tables.labels.random_slice import RANDOM
from ucpof.tables.names import (
    CORRECT_LABEL,
    PREDICTED_LABEL,
    PREDICTED_LABELS,
    REVIEW_REASON,
    REVIEW_SAMPLE,
    RUNNER_UP,
    answer_prefix,
    name_key,
)
from ucpof.tables.schema import as_text
from ucpof.tables.unlabelled import UnlabelledTable
from ucpof.training.fitted import Fitted


@dataclass(frozen=True)
class Sheet:
    """Its columns are the input's `own`, the `answers`, and then its own. `labels` fill the dropdown."""

    own: Sequence[str]
    answers: Sequence[str]
    rows: Sequence[dict[str, Any]]
    labels: Sequence[Label]

    @property
    def columns(self) -> list[str]:
        optional = [name for name in (RUNNER_UP, REVIEW_SAMPLE) if any(name in row for row in self.rows)]
        return [*self.own, *self.answers, *optional, REVIEW_REASON, CORRECT_LABEL]

    @property
    def dropdown(self) -> list[str]:
        return [NO_LABEL, *sorted(map(as_text, self.labels), key=_natural)] if self.labels else []

    @property
    def reasons(self) -> Counter[str]:
        return Counter(row[REVIEW_REASON] for row in self.rows)


def sheet_cells(reason: str, runner_up: Label | None, code: str = "") -> dict[str, Any]:
    optional = {RUNNER_UP: runner_up, REVIEW_SAMPLE: code or None}
    filled = {column: value for column, value in optional.items() if value is not None}
    return filled | {REVIEW_REASON: reason, CORRECT_LABEL: ""}


def check_no_sheet(name: str, columns: Iterable[str]) -> None:
    own = set(map(name_key, (CORRECT_LABEL, REVIEW_REASON, REVIEW_SAMPLE, RUNNER_UP)))
    if taken := [column for column in columns if name_key(column) in own]:
        raise InputError(f"{name} has a column {min(taken)!r} already. Rename it first.")


def _natural(label: str) -> str:
    """Sorts `tier_2` before `Tier_10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), label.casefold())


_GUESSES = (PREDICTED_LABELS, PREDICTED_LABEL, "confidence", "calibrated")


def suggestion_sheet(fitted: Fitted, table: UnlabelledTable, suggestions: Sequence[Suggestion]) -> Sheet:
    prefix = _free_prefix(table.columns)

    def row(each: Suggestion) -> dict[str, Any]:
        answer = {prefix + PREDICTED_LABEL: each.label, f"{prefix}confidence": each.confidence}
        answer |= {} if each.labels is None else {prefix + PREDICTED_LABELS: as_label(each.labels)}
        answer |= {} if each.calibrated or each.label is None else {f"{prefix}calibrated": False}
        return {**table.rows[each.index], **answer, **sheet_cells(each.reason, each.runner_up, each.code)}

    if not (rows := list(map(row, suggestions))):
        raise InputError(f"Every text of {table.name} has been labelled already. Give a file with new ones.")
    shown = _GUESSES[:-1] if fitted.model.calibration.measured else _GUESSES
    answers = [prefix + name for name in answer_columns(fitted.task) if name in shown]
    every = dict.fromkeys([*table.columns, *(column for each in rows for column in each)])
    own = [column for column in every if column not in {*answers, *sheet_cells(RANDOM, "any", "any")}]
    return Sheet(own, answers * fitted.model.head_reads_texts, rows, fitted.model.scorer.labels)


def _free_prefix(columns: Sequence[str]) -> str:
    """Empty, unless the input has answers or a confidence of its own."""
    taken, prefix = set(map(name_key, columns)), "" if answer_prefix(columns) is None else "new_"
    while taken & {name_key(prefix + name) for name in _GUESSES}:
        prefix = f"new_{prefix}"
    return prefix
