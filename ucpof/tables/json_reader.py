"""Reads JSON Lines and JSON arrays. The content decides which it is, since the names are often swapped."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Any

from ucpof.errors import InputError
from ucpof.tables import limits
from ucpof.tables.names import TEXT_NAMES, name_key, unnamed
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.table import Row, Table, excerpt
from ucpof.tables.text_file import TextFile

_SPACE = re.compile(r"[\s\ufeff]*")
_TOO_DEEP = f"it is nested deeper than the limit of {limits.MAX_NESTING}"


def read_json(file: TextFile, options: TableOptions, notify: Notify) -> Table:
    values = _line_values(file) if _has_a_value_a_line(file) else _JsonStream(file)
    rows = (_decoded_row(file, text, location) for text, location in values)
    first = list(islice(rows, 2))
    if len(first) == 1 and (key := _wrapped_rows(first[0].values, options)) is not None:
        notify(f"{file.name}: the rows are those under {excerpt(key)}.")
        return _items(file.name, first[0].values[key])
    if len(first) == 1 and (items := _by_column(first[0].values, options)):
        return _items(file.name, items)
    return Table(file.name, chain(first, rows))


def is_json(line: str) -> bool:
    try:
        _decode(line)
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


def _line_values(file: TextFile) -> Iterator[tuple[str, str]]:
    for number, line in file.lines():
        # Files that were joined end to end have their byte-order marks in the middle.
        if text := line.lstrip("\ufeff").strip():
            yield text.removesuffix(","), file.location(number)


def _decoded_row(file: TextFile, text: str, location: str) -> Row:
    try:
        value = _decode(text)
    except ValueError as error:
        return Row({}, location, f"{excerpt(text)} cannot be read as JSON: {error}.")
    return _row(value, location, file.problem(text))


def _row(value: Any, location: str, problem: str = "") -> Row:
    if not isinstance(value, dict | list):
        return Row({"text": value}, location, problem)
    limits.check_columns(len(value), location)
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


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {excerpt(key)} occurs twice")
    return values


def _number(spelling: str) -> float | str:
    """A number that a float cannot hold stays as it was spelled."""
    number = float(spelling)
    too_fine = len(spelling) > 18 and len(re.sub(r"[eE].*|\D", "", spelling).strip("0")) > 17
    return spelling if too_fine or math.isinf(number) else number


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_number, strict=False)
_PLAIN_DECODER = json.JSONDecoder(parse_int=str, strict=False)


def _decode(text: str) -> Any:
    """The value of a JSON text, or a `ValueError` whose message is the cause."""
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise ValueError(f"{error.msg.removesuffix(' at')} at character {error.pos + 1}") from None
    if text.count("[") + text.count("{") > limits.MAX_NESTING:
        level = [value]
        for _ in range(limits.MAX_NESTING):
            parents = (v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list))
            level = [child for children in parents for child in children]
        if any(isinstance(child, dict | list) for child in level):
            raise ValueError(_TOO_DEEP)
    return value


class _JsonStream:
    """The text and location of each item of an array, or of each value in a series, read in chunks."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._chunks = file.chunks()
        self._buffer = ""
        self._at = 0
        self._line = file.skipped + 1
        self.is_array = self._peek() == "["

    def __iter__(self) -> Iterator[tuple[str, str]]:
        self._advance(self._at + self.is_array)
        items = count(1)
        while self._peek() != ("]" if self.is_array else ""):
            location = f"{self._file.location(self._line)}, item {next(items)}"
            yield self._value(), location
            if self._peek() == ",":
                self._advance(self._at + 1)
            elif self.is_array and self._peek() != "]":
                raise self._error("a comma or the closing ] is missing")
        self._advance(self._at + self.is_array)
        if self._peek():
            raise self._error("there is more after the closing ]")

    def _value(self) -> str:
        while True:
            try:
                end = _PLAIN_DECODER.raw_decode(self._buffer, self._at)[1]
            except RecursionError:
                raise self._error(_TOO_DEEP) from None
            except json.JSONDecodeError as error:
                truncated = error.msg.startswith("Unterminated") or error.pos >= len(self._buffer) - 16
                if truncated and self._read_more():
                    continue
                self._advance(error.pos)
                raise self._error(error.msg.removesuffix(" at")) from None
            if end - self._at > limits.MAX_ROW_CHARACTERS:
                raise limits.row_too_long(self._file.location(self._line))
            # A number near the buffer's end may go on in the next chunk.
            if end < len(self._buffer) - 2 or not self._read_more():
                text = self._buffer[self._at : end]
                self._advance(end)
                return text

    def _peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            if spaces := _SPACE.match(self._buffer, self._at):
                self._advance(spaces.end())
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _read_more(self) -> bool:
        """Doubles what is in hand, so that a long value is not decoded over and over."""
        rest = self._buffer[self._at :]
        if len(rest) > limits.MAX_ROW_CHARACTERS + 2:
            raise limits.row_too_long(self._file.location(self._line))
        more = ""
        while len(more) <= len(rest) and (chunk := next(self._chunks, "")):
            more += chunk
        if more:
            self._buffer, self._at = rest + more, 0
        return bool(more)

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _error(self, cause: str) -> InputError:
        rest = self._buffer[self._at : self._at + 40]
        where = f"at {excerpt(rest)}" if rest.strip() else "where the file ends"
        return InputError(f"{self._file.location(self._line)}: this is not valid JSON {where} ({cause}).")
