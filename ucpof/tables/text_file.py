"""A source as characters and lines."""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import TextIO

from ucpof.errors import InputError
from ucpof.tables import limits
from ucpof.tables.encoding import find_encoding
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.source import Source

SAMPLE_CHARACTERS = 2**18
SAMPLE_LINES = 300

_UNDECODED = re.compile("[\udc80-\udcff]")


class TextFile:
    """`sample` holds the first lines. Readings stay open until `stack` closes, however far they got."""

    def __init__(self, source: Source, options: TableOptions, notify: Notify, stack: ExitStack) -> None:
        self.name = source.name
        self.encoding = find_encoding(source, options.encoding, notify)
        self.skipped = options.skip_rows
        self._source = source
        self._stack = stack
        self.sample: list[str] = []
        size = 0
        with self._open() as stream:
            while size < SAMPLE_CHARACTERS and len(self.sample) < SAMPLE_LINES:
                if not (line := self._read(stream, limits.MAX_ROW_CHARACTERS, line=True)):
                    break
                self.sample.append(line.removeprefix("\ufeff"))
                size += len(line)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number and its line end."""
        stream = self._stack.enter_context(self._open())
        for number in count(self.skipped + 1):
            line = self._read(stream, limits.MAX_ROW_CHARACTERS + 1, line=True)
            if len(line) > limits.MAX_ROW_CHARACTERS:
                raise limits.row_too_long(self.location(number))
            if not line:
                return
            yield number, line.removeprefix("\ufeff") if number == 1 else line

    def chunks(self) -> Iterator[str]:
        stream = self._stack.enter_context(self._open())
        while chunk := self._read(stream, SAMPLE_CHARACTERS, line=False):
            yield chunk

    def location(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def problem(self, text: str) -> str:
        """What is wrong with a part of this file that holds bytes that could not be decoded."""
        if text.isascii() or not (found := _UNDECODED.search(text)):
            return ""
        byte = ord(found[0]) - 0xDC00
        return f"the byte 0x{byte:02X} is not valid {self.encoding}. Correct it, or pass --encoding."

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        with (
            self._source.open() as file,
            io.TextIOWrapper(file, self.encoding, errors="surrogateescape", newline="") as stream,
        ):
            for _ in range(self.skipped):
                if not self._read(stream, limits.MAX_ROW_CHARACTERS, line=True):
                    break
            yield stream

    def _read(self, stream: TextIO, size: int, *, line: bool) -> str:
        try:
            return stream.readline(size) if line else stream.read(size)
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not valid {self.encoding} ({error}). Pass its real encoding as --encoding."
            ) from None
