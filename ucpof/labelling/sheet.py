"""A sheet for a person to label, as `review` and `suggest` write it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ucpof.data.labels import NO_LABEL, Label
from ucpof.errors import InputError
from ucpof.tables.names import CORRECT_LABEL, REVIEW_REASON, REVIEW_SAMPLE, RUNNER_UP, name_key
from ucpof.tables.schema import as_text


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
