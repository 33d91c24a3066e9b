"""Which columns hold the text and the label, and the text of a row."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from statistics import median
from typing import Any

from ucpof.errors import InputError
from ucpof.tables import names
from ucpof.tables.header import MIN_PROSE_WORDS, is_numeric, word_count
from ucpof.tables.names import name_key
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.table import Row, Table, excerpt, is_blank, listing


def find_text_columns(table: Table, options: TableOptions, notify: Notify) -> tuple[str, ...]:
    if options.text_columns:
        return tuple(asked_column(table, name, "--text-column") for name in options.text_columns)
    label = options.label_column and asked_column(table, options.label_column, "--label-column")
    free = [column for column in _own_columns(table) if column != label]
    found = _first_named(free, names.STANDARD_TEXT_NAMES)
    if not found:
        free = [column for column in free if name_key(column) not in names.LABEL_NAMES]
        found = [c for c in free if name_key(c) in names.TEXT_NAMES or _is_prose(_values(table, c))]
        found = found or [c for c in free if not _is_id(c) and not all(map(is_numeric, _values(table, c)))]
    column = _only(table, found, "text", "--text-column (repeat it to join several)")
    if name_key(column) != "text" and len(table.columns) > 1:
        notify(f"{table.name}: the text is in the column {excerpt(column)}.")
    return (column,)


def find_label_column(table: Table, options: TableOptions, texts: Sequence[str], notify: Notify) -> str:
    if options.label_column:
        column = asked_column(table, options.label_column, "--label-column")
        if column in texts:
            raise InputError(f"{table.name}: the column {excerpt(column)} cannot be both text and label.")
        return column
    free = [column for column in _own_columns(table) if column not in texts]
    found = (
        _first_named(free, names.STANDARD_LABEL_NAMES)
        or [column for column in free if name_key(column) in names.LABEL_NAMES]
        or [column for column in free if not _is_id(column)]
    )
    if len(found) == 1 and name_key(found[0]) not in names.LABEL_NAMES:
        values = _values(table, found[0])
        if _is_prose(values) or (len(values) > 20 and len(set(map(str, values))) == len(values)):
            found = []
    column = _only(table, found, "label", "--label-column")
    if name_key(column) != "label":
        notify(f"{table.name}: the label is in the column {excerpt(column)}.")
    return column


def row_text(row: Row, columns: Sequence[str]) -> str:
    """The text to classify: one line or more for each column. An `InputError` says why there is none."""
    if row.problem:
        raise InputError(f"{row.location}: {row.problem}")
    parts = []
    for column in columns:
        value = row.values.get(column)
        if isinstance(value, bytes):  # Older programs leave Parquet's strings unmarked.
            with suppress(UnicodeDecodeError):
                value = value.decode()
        if isinstance(value, dict | list | bytes):
            kind = {dict: "an object", list: "a list"}.get(type(value), "bytes")
            raise InputError(f"{row.location}: the column {excerpt(column)} holds {kind}, not a text.")
        # Fixed-width exports pad with NUL.
        if not is_blank(value) and (part := str(value).strip().strip("\0").strip()):
            parts.append(part)
    if not parts:
        raise InputError(f"{row.location}: there is no text in the column {listing(columns)}.")
    return unicodedata.normalize("NFC", "\n".join(parts))


def asked_column(table: Table, wanted: str, flag: str) -> str:
    if wanted in table.columns:
        return wanted
    matches = [column for column in table.columns if name_key(column) == name_key(wanted)]
    if len(matches) == 1:
        return matches[0]
    if not matches and wanted.isdecimal() and 1 <= int(wanted) <= len(table.columns):
        return table.columns[int(wanted) - 1]
    _refuse_unreadable(table)
    raise InputError(
        f"{table.name} has no column that {flag} {wanted!r} names. Its columns are {listing(table.columns)}."
    )


def _only(table: Table, found: Sequence[str], role: str, flag: str) -> str:
    if len(found) == 1:
        return found[0]
    _refuse_unreadable(table)
    cause = f"the {role} could be in any of {listing(found)}" if found else f"no column looks like the {role}"
    columns = "" if tuple(found) == table.columns else f" Its columns are {listing(table.columns)}."
    raise InputError(f"{table.name}: {cause}.{columns} Name the right one with {flag}.")


def _refuse_unreadable(table: Table) -> None:
    """Where no row can be read, the cause is in the rows and not in the choice of columns."""
    if not table.head and not table.columns:
        raise InputError(f"{table.name} is empty.")
    if table.head and all(row.problem for row in table.head):
        raise InputError(f"{table.head[0].location}: {table.head[0].problem}")


def _own_columns(table: Table) -> list[str]:
    answers = names.answer_columns(table.columns)
    return [column for column in table.columns if name_key(column) not in answers]


def _first_named(columns: Sequence[str], keys: Sequence[str]) -> list[str]:
    for key in keys:
        if found := [column for column in columns if name_key(column) == key]:
            # A repeated column has been renamed, and which of the two is meant is the user's to say.
            return found + [f"{column}_2" for column in found if f"{column}_2" in columns]
    return []


def _values(table: Table, column: str) -> list[Any]:
    return [row.values[column] for row in table.head if not is_blank(row.values.get(column))]


def _is_prose(values: Sequence[Any]) -> bool:
    """Long labels repeat, and texts hardly do."""
    texts = [value for value in values if isinstance(value, str)]
    varied = len(set(texts)) > len(texts) / 2
    return varied and median(map(word_count, texts)) >= MIN_PROSE_WORDS


def _is_id(column: str) -> bool:
    return name_key(column).rpartition(" ")[2] in names.ID_NAMES
