"""Reads JSON Lines and JSON arrays. The content decides which it is, since the names are often swapped."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from ucpof.tables.json_values import JsonStream, decode
from ucpof.tables.limits import check_columns
from ucpof.tables.names import TEXT_NAMES, name_key, unnamed
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.table import Row, Table, excerpt
from ucpof.tables.text_file import TextFile


def read_json(file: TextFile, options: TableOptions, notify: Notify) -> Table:
    rows = _line_rows(file) if _has_a_value_a_line(file) else _stream_rows(file)
    first = list(islice(rows, 2))
    if len(first) == 1 and (key := _wrapped_rows(first[0].values, options)) is not None:
        notify(f"{file.name}: the rows are those under {excerpt(key)}.")
        return _items(file.name, first[0].values[key])
    if len(first) == 1 and (items := _by_column(first[0].values, options)):
        return _items(file.name, items)
    return Table(file.name, chain(first, rows))


def is_json(line: str) -> bool:
    try:
        decode(line)
    except ValueError:
        return False
    return True


def _items(name: str, items: list[Any]) -> Table:
    return Table(name, (_row(item, f"{name}, item {number}") for number, item in enumerate(items, 1)))


def _has_a_value_a_line(file: TextFile) -> bool:
    lines = [line.strip() for line in file.sample if line.strip()]
    if not lines or lines[0] == "{":
        return False
    if lines[0].startswith("["):
        return len(lines) > 1 and is_json(lines[0])
    return not lines[0].startswith("{") or any(line[0] == "{" and is_json(line) for line in lines[:20])


def _line_rows(file: TextFile) -> Iterator[Row]:
    for number, line in file.lines():
        # Files that were joined end to end have their byte-order marks in the middle.
        if text := line.lstrip("\ufeff").strip():
            yield _decoded_row(file, text.removesuffix(","), file.location(number))


def _stream_rows(file: TextFile) -> Iterator[Row]:
    for item, (number, text) in enumerate(JsonStream(file), 1):
        yield _decoded_row(file, text, f"{file.location(number)}, item {item}")


def _decoded_row(file: TextFile, text: str, location: str) -> Row:
    try:
        value = decode(text)
    except ValueError as error:
        return Row({}, location, f"{excerpt(text)} cannot be read as JSON: {error}.")
    return _row(value, location, file.problem(text))


def _row(value: Any, location: str, problem: str = "") -> Row:
    if not isinstance(value, dict | list):
        return Row({"text": value}, location, problem)
    check_columns(len(value), location)
    values = value if isinstance(value, dict) else {unnamed(at): cell for at, cell in enumerate(value)}
    return Row(values, location, problem)


def _wrapped_rows(values: dict[str, Any], options: TableOptions) -> str | None:
    """The key of the rows in a file like `{"count": 2, "data": [{...}, {...}]}`."""
    if any(isinstance(value, str) for value in _texts(values, options)):
        return None
    keys = [key for key, value in values.items() if value and isinstance(value, list)]
    keys = [key for key in keys if isinstance(values[key][0], dict)]
    return keys[0] if len(keys) == 1 else None


def _by_column(values: dict[str, Any], options: TableOptions) -> list[dict[str, Any]]:
    """The rows of a data frame saved as `{"text": {"0": ..., "1": ...}}`, or with a list a column."""
    columns = [dict(enumerate(cells)) if isinstance(cells, list) else cells for cells in values.values()]
    if not _texts(values, options) or not all(isinstance(cells, dict) for cells in columns):
        return []
    rows = columns[0].keys()
    if not all(str(row).isdecimal() for row in rows) or any(cells.keys() != rows for cells in columns):
        return []
    return [{name: cells[row] for name, cells in zip(values, columns, strict=True)} for row in rows]


def _texts(values: dict[str, Any], options: TableOptions) -> list[Any]:
    wanted = {name_key(name) for name in options.text_columns} or TEXT_NAMES
    return [value for key, value in values.items() if name_key(key) in wanted]
