"""Picks the rows of a classified table that a person should look at."""

import heapq
import math
import random
from collections.abc import Iterable
from typing import Any

from ucpof.errors import InputError
from ucpof.tables import CORRECT_LABEL, Row, Table, TableOptions, answer_prefix, find_text_columns
from ucpof.tables.columns import describe
from ucpof.tables.names import ANSWER_COLUMNS, PREDICTED_LABEL
from ucpof.tables.options import Notify, ignore
from ucpof.tables.table import is_blank

REASON = "review_reason"

# Best first: (abstained, 1 - confidence) or a random number, and then the row's position.
_Heap = list[tuple[tuple[float, ...], int, Row]]


def review_sheet(
    table: Table, options: TableOptions, limit: int, random_share: float, seed: int, notify: Notify
) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns and at most `limit` rows: the most doubtful texts, and then a random slice of all rows.

    The slice is drawn without regard to confidence, so its error rate estimates the whole table's.
    """
    prefix = answer_prefix(table.columns)
    if prefix is None or f"{prefix}confidence" not in table.columns:
        raise InputError(
            f"{table.name} lacks {PREDICTED_LABEL} or confidence. Give a file that `ucpof classify` wrote."
        )
    if taken := {CORRECT_LABEL, REASON}.intersection(table.columns):
        raise InputError(f"{table.name} has a column {min(taken)!r} already. Rename it first.")
    drawn_count = min(math.ceil(limit * random_share), limit - (random_share < 1))
    generator, doubtful, drawn = random.Random(seed), _Heap(), _Heap()
    texts, listed, position = _text_columns(table, options), set[str](), -1

    def text_of(row: Row) -> str:
        """What makes two rows the same text. Where the column is not plain, no two are."""
        return repr([row.get(column) for column in texts] or id(row))

    for position, row in enumerate(table):
        if (uncertainty := _uncertainty(row, prefix)) is not None:
            if (text := text_of(row)) not in listed:
                listed.add(text)
                if dropped := _keep(doubtful, (uncertainty, -position, row), limit):
                    listed.remove(text_of(dropped))
            _keep(drawn, ((generator.random(),), -position, row), drawn_count)
    first = next((table.head[0].get(column) for column in texts if table.head), None)
    notify(describe(table, position + 1, texts, first))

    in_slice = {position for _, position, _ in drawn}
    ranked = [row for _, position, row in sorted(doubtful, reverse=True) if position not in in_slice]
    chosen = [(row, "doubtful") for row in ranked[: limit - len(drawn)]]
    chosen += [(row, "random") for _, _, row in sorted(drawn, reverse=True)]
    if not chosen:
        raise InputError(f"{table.name} has no answered rows to review.")
    answers = [prefix + name for name in (PREDICTED_LABEL, "confidence", "abstained")]
    own = _own_columns(table, (row for row, _ in chosen), prefix)
    columns = [*own, *(column for column in answers if column in table.columns), REASON, CORRECT_LABEL]
    return columns, [row.values | {REASON: why, CORRECT_LABEL: ""} for row, why in chosen]


def _keep(heap: _Heap, entry: tuple[tuple[float, ...], int, Row], size: int) -> Row | None:
    """Returns the row that there is no more room for."""
    heapq.heappush(heap, entry)
    return heapq.heappop(heap)[2] if len(heap) > size else None


def _text_columns(table: Table, options: TableOptions) -> tuple[str, ...]:
    try:
        return find_text_columns(table, options, ignore)
    except InputError:
        if options.text_columns:
            raise
        return ()


def _uncertainty(row: Row, prefix: str) -> tuple[float, float] | None:
    """None for an error row, which has no answer to check."""
    if row.problem:
        raise InputError(f"{row.location}: {row.problem}")
    value = row.values.get(f"{prefix}confidence")
    if is_blank(value):
        return None
    written = str(value).strip().replace(",", ".")  # A spreadsheet may have saved it as 0,93 or 93%.
    try:
        confidence = float(written.removesuffix("%")) / (100 if written.endswith("%") else 1)
    except ValueError:
        confidence = math.nan
    if not 0 <= confidence <= 1:
        raise InputError(
            f"{row.location}: the confidence {str(value)[:40]!r} is not a number between 0 and 1."
        )
    flag = str(row.values.get(f"{prefix}abstained") or "").strip().casefold()
    if flag not in _FLAGS:
        raise InputError(f"{row.location}: abstained is {flag[:40]!r}, and must be true or false.")
    return _FLAGS[flag], 1 - confidence


# As ucpof writes them, and as spreadsheets in some other languages save them again.
_FLAGS = dict.fromkeys(("true", "1", "1.0", "yes", "wahr", "vrai", "verdadero", "vero"), 1.0) | dict.fromkeys(
    ("", "false", "0", "0.0", "no", "falsch", "faux", "falso"), 0.0
)


def _own_columns(table: Table, rows: Iterable[Row], prefix: str) -> list[str]:
    added = {prefix + name for name in ANSWER_COLUMNS}
    every = dict.fromkeys([*table.columns, *(column for row in rows for column in row.values)])
    return [column for column in every if column not in added]
