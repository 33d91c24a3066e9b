"""Decodes JSON without losing anything silently, and walks an array without holding all of it."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ucpof.errors import InputError
from ucpof.tables import limits
from ucpof.tables.table import excerpt
from ucpof.tables.text_file import TextFile

_SPACE = re.compile(r"[\s\ufeff]*")
_TOO_DEEP = f"it is nested deeper than the limit of {limits.MAX_NESTING}"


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


def decode(text: str) -> Any:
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


class JsonStream:
    """The text and first line of each item of an array, or of each value in a series of them."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._chunks = file.chunks()
        self._buffer = ""
        self._at = 0
        self._line = file.skipped + 1
        self.is_array = self._peek() == "["

    def __iter__(self) -> Iterator[tuple[int, str]]:
        self._advance(self._at + self.is_array)
        while self._peek() != ("]" if self.is_array else ""):
            yield self._line, self._value()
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
                cut_off = error.msg.startswith("Unterminated") or error.pos >= len(self._buffer) - 16
                if cut_off and self._read_more():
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
