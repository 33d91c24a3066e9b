"""Reads JSON Lines and JSON arrays. The content decides which it is, since the names are often swapped."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from typing import Any, NamedTuple

from ucpof.errors import InputError
from ucpof.tables import limits
from ucpof.tables.formats.json_wrappers import rows_in
from ucpof.tables.formats.records import Record, table_of_records
from ucpof.tables.formats.text_file import TextFile
from ucpof.tables.names import unnamed
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.table import Row, Table, excerpt

_SPACE = re.compile(r"[\s\ufeff]*")
_TOO_DEEP = f"it is nested deeper than the limit of {limits.MAX_NESTING}"


class _Item(NamedTuple):
    value: Any
    location: str
    problem: str = ""


def read_json(file: TextFile, options: TableOptions, notify: Notify, *, line_a_row: bool) -> Table:
    """With `line_a_row`, the name or a flag has declared JSON Lines."""
    values = _line_values(file) if _has_a_value_a_line(file) else _JsonStream(file)
    items = (_decoded(file, text, location) for text, location in values)
    first = list(islice(items, 2))
    if len(first) == 1 and isinstance(document := first[0].value, dict):
        is_row = line_a_row or (isinstance(values, _JsonStream) and values.is_array)
        if found := rows_in(document, options, file.name, is_row=is_row):
            if first[0].problem:
                raise InputError(f"{first[0].location}: {first[0].problem}")
            root, rows = found
            if root:
                notify(f"{file.name}: the rows are those under {excerpt(root)}.")
            inner = [_Item(row, f"{file.name}, item {number}") for number, row in enumerate(rows, 1)]
            table = _table(file.name, inner[:1], inner[1:], options, notify)
            table.root = root
            return table
    return _table(file.name, first, items, options, notify)


def _table(
    name: str, first: list[_Item], rest: Iterable[_Item], options: TableOptions, notify: Notify
) -> Table:
    """Arrays are rows of cells, and the first may be a header."""
    if first and isinstance(first[0].value, list):
        return table_of_records(name, map(_record, chain(first, rest)), options, notify, delimited=False)
    return Table(name, map(_row, chain(first, rest)))


def is_json(line: str) -> bool:
    try:
        _decode(line)
    except ValueError:
        return False
    return True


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


def _decoded(file: TextFile, text: str, location: str) -> _Item:
    try:
        return _Item(_decode(text), location, file.problem(text))
    except ValueError as error:
        return _Item({}, location, f"{excerpt(text)} cannot be read as JSON: {error}.")


def _row(item: _Item) -> Row:
    value, location, problem = item
    if not isinstance(value, dict | list):
        return Row({"text": value}, location, problem)
    limits.check_columns(len(value), location)
    values = value if isinstance(value, dict) else {unnamed(at): cell for at, cell in enumerate(value)}
    return Row(values, location, problem)


def _record(item: _Item) -> Record:
    value, location, problem = item
    if isinstance(value, list):
        return Record(value, location, problem)
    return Record([], location, problem or f"{excerpt(value)} is not an array, as the first row is.")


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
