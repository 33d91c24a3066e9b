"""Finds a column by what it is called, the columns that hold the text, and the text of a row."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from statistics import median
from typing import Any

from ucpof.data.text_form import TextForm
from ucpof.errors import InputError
from ucpof.tables import names
from ucpof.tables.detect.header import MIN_PROSE_WORDS, is_numeric, word_count
from ucpof.tables.formats.long_cells import is_cut
from ucpof.tables.names import name_key
from ucpof.tables.nested import last_key, leaves
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.table import Row, Table, excerpt, is_blank, listing

MAX_PATHS = 200


def find_text_columns(table: Table, options: TableOptions, notify: Notify) -> tuple[str, ...]:
    if options.text_columns:
        return tuple(asked_column(table, name, "--text-column") for name in options.text_columns)
    label = options.label_column and asked_column(table, options.label_column, "--label-column")
    if fitted := fitted_column(table, options.fitted_text_column, [label], notify):
        return (fitted,)
    free = [column for column in own_columns(table) if column != label]
    found = first_named(free, names.STANDARD_TEXT_NAMES) or _possible_texts(table, free)
    return (_only(table, found),)


def _possible_texts(table: Table, columns: Sequence[str]) -> list[str]:
    """A nested text is never chosen unasked, but it keeps a poorer column from being taken for the text."""

    def is_text(column: str, name: str) -> bool:
        return name_key(name) in names.TEXT_NAMES or holds_prose(head_values(table, column))

    free = [column for column in columns if name_key(column) not in names.LABEL_NAMES]
    paths = _paths(table, free)
    if found := [column for column in free if is_text(column, column)]:
        # A list holds asides, such as replies, unless each row is a page of rows with its description.
        pages = names.ROWS_KEYS if names.METADATA_KEYS.issuperset(map(name_key, found)) else frozenset()
        others = [path for path in paths if ".0." not in path or path.partition(".0.")[0] in pages]
        return found + [path for path in others if name_key(last_key(path)) in names.STANDARD_TEXT_NAMES]
    if nested := [path for path in paths if is_text(path, last_key(path))]:
        raise InputError(
            f"{table.name}: the text seems to be nested, in {listing(nested)}. Name its path, as in "
            f"--text-column {excerpt(nested[0])}."
        )
    return [c for c in free if not is_id(c) and not all(map(is_numeric, head_values(table, c)))]


def row_text(row: Row, columns: Sequence[str], form: TextForm | None = None) -> str:
    """The text to classify: one line or more for each column. An `InputError` says why there is none."""
    if row.problem:
        raise InputError(f"{row.location}: {row.problem}")
    parts = []
    for column in columns:
        value = row.get(column)
        if isinstance(value, bytes):  # Older programs leave Parquet's strings unmarked.
            with suppress(UnicodeDecodeError):
                value = value.decode()
        if isinstance(value, dict | list | bytes):
            kind = {dict: "an object", list: "a list"}.get(type(value), "bytes")
            paths = _familiar_first(path for path, _ in leaves(value, column) if path != column)
            hint = f" Give --text-column a path into it, such as {listing(paths[:5])}." if paths else ""
            raise InputError(f"{row.location}: the column {excerpt(column)} holds {kind}, not a text.{hint}")
        if is_cut(value):
            raise InputError(
                f"{row.location}: the text was cut to fit a spreadsheet's cell, and its end is not in this "
                "file. Use the .xlsx workbook that has it, or a sheet that was written as .csv."
            )
        # Fixed-width exports pad with NUL.
        parts.append("" if is_blank(value) else str(value).strip().strip("\0").strip())
    if not any(parts):
        raise InputError(f"{row.location}: there is no text in the column {listing(columns)}.")
    text = form.read(form.join(parts), row.location) if form else TextForm().join(parts)
    return unicodedata.normalize("NFC", text)


def describe(table: Table, rows: int, texts: Sequence[str], first_text: str | None) -> str:
    """What was read, so that a user who sees a wrong reading can stop before the slow work."""
    where = f" The text is in {listing(texts)}." if texts else ""
    first = "" if first_text is None else f" The first is {excerpt(first_text)}."
    return f"Read {rows:,} row{'s' * (rows != 1)} of {table.name}.{where}{first}"


def find_column(table: Table, wanted: str) -> str | None:
    """The column that has this name or position, or the path that leads to values."""
    if wanted in table.columns:
        return wanted
    if matches := [column for column in table.columns if name_key(column) == name_key(wanted)]:
        return matches[0] if len(matches) == 1 else None
    if wanted.isdecimal() and 1 <= int(wanted) <= len(table.columns):
        return table.columns[int(wanted) - 1]
    path = re.sub(r"\[(\d+|\*?)\]", lambda index: f".{index[1] or '*'}", wanted)
    if head_values(table, path):
        return path
    if table.root and f"{path}.".startswith(f"{table.root}."):
        return find_column(table, path[len(table.root) + 1 :] or "text")
    return None


def asked_column(table: Table, wanted: str, flag: str) -> str:
    if (column := find_column(table, wanted)) is not None:
        return column
    refuse_unreadable(table)
    contents = f"Its columns are {listing(table.columns)}." if flag == "--label-column" else _contents(table)
    raise InputError(f"{table.name} has no column that {flag} {wanted!r} names. {contents}")


def fitted_column(table: Table, name: str | None, taken: Sequence[str | None], notify: Notify) -> str | None:
    column = None if name is None else find_column(table, name)
    if name is not None and column is None:
        notify(f"{table.name} has no column {excerpt(name)}, which the classifier was fitted on.")
    return None if column in taken else column


def _only(table: Table, found: Sequence[str]) -> str:
    if len(found) == 1:
        return found[0]
    refuse_unreadable(table)
    cause = f"the text could be in any of {listing(found)}" if found else "no column looks like the text"
    contents = "" if tuple(found) == table.columns and not _paths(table, found) else f" {_contents(table)}"
    raise InputError(
        f"{table.name}: {cause}.{contents} Name the right one with --text-column (repeat it to join several)."
    )


def _contents(table: Table) -> str:
    paths = _familiar_first(_paths(table, own_columns(table)))
    nested = f" Paths lead into them, such as {listing(paths[:5])}." if paths else ""
    return f"Its columns are {listing(table.columns)}.{nested}"


def _paths(table: Table, columns: Sequence[str]) -> list[str]:
    """The paths into these columns, as far as the first rows show them."""
    cells = ((column, row.values.get(column)) for row in table.head for column in columns)
    found = (path for column, value in cells for path, _ in leaves(value, column) if path != column)
    return list(dict.fromkeys(islice(found, MAX_PATHS * 10)))[:MAX_PATHS]


def _familiar_first(paths: Iterable[str]) -> list[str]:
    familiar = {*names.TEXT_NAMES, *names.LABEL_NAMES, *names.CHOICES_NAMES}
    return sorted(paths, key=lambda path: name_key(last_key(path)) not in familiar)


def refuse_unreadable(table: Table) -> None:
    """Where no row can be read, the cause is in the rows and not in the choice of columns."""
    if not table.head and not table.columns:
        raise InputError(f"{table.name} is empty.")
    if table.head and all(row.problem for row in table.head):
        raise InputError(f"{table.head[0].location}: {table.head[0].problem}")


def own_columns(table: Table) -> list[str]:
    answers = names.answer_columns(table.columns)
    return [column for column in table.columns if name_key(column) not in answers]


def first_named(columns: Sequence[str], keys: Sequence[str]) -> list[str]:
    for key in keys:
        if found := [column for column in columns if name_key(column) == key]:
            # A repeated column has been renamed, and which of the two is meant is the user's to say.
            return found + [f"{column}_2" for column in found if f"{column}_2" in columns]
    return []


def head_values(table: Table, column: str) -> list[Any]:
    return [value for row in table.head if not is_blank(value := row.get(column))]


def holds_prose(values: Sequence[Any]) -> bool:
    """Long labels repeat, and texts hardly do."""
    texts = [value for value in values if isinstance(value, str)]
    varied = len(set(texts)) > len(texts) / 2
    return varied and median(map(word_count, texts)) >= MIN_PROSE_WORDS


def is_id(column: str) -> bool:
    return name_key(column).rpartition(" ")[2] in names.ID_NAMES
