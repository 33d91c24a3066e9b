"""A source as characters and lines."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import TextIO

from ucpof.errors import InputError
from ucpof.tables import limits
from ucpof.tables.detect.encoding import find_encoding
from ucpof.tables.options import Notify, TableOptions, ignore
from ucpof.tables.source import Source

SAMPLE_CHARACTERS = 2**18
SAMPLE_LINES = 300

_UNDECODED = re.compile("[\udc80-\udcff]")


class TextFile:
    """`sample` holds the first lines. Readings stay open until `stack` closes, however far they got."""

    def __init__(self, source: Source, options: TableOptions, notify: Notify, stack: ExitStack) -> None:
        self.name = source.name
        self.encoding = options.encoding or find_encoding(source, notify)
        self.skipped = options.skip_rows
        self._source = source
        self._stack = stack
        self.sample: list[str] = []
        size = 0
        for line in islice(self._pieces(_line), SAMPLE_LINES):
            self.sample.append(line.removeprefix("\ufeff"))
            if (size := size + len(line)) >= SAMPLE_CHARACTERS:
                break

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number and its line end."""
        for number, line in enumerate(self._pieces(_line), self.skipped + 1):
            if len(line) > limits.MAX_ROW_CHARACTERS:
                raise limits.row_too_long(self.location(number))
            yield number, line.removeprefix("\ufeff") if number == 1 else line

    def chunks(self) -> Iterator[str]:
        return self._pieces(lambda stream: stream.read(SAMPLE_CHARACTERS))

    @contextmanager
    def reopened(self) -> Iterator["TextFile"]:
        """For a look ahead. The reading in progress goes on afterwards."""
        with ExitStack() as stack:
            options = TableOptions(encoding=self.encoding, skip_rows=self.skipped)
            yield TextFile(self._source, options, ignore, stack)

    def location(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def problem(self, text: str) -> str:
        """What is wrong with a part of this file that holds bytes that could not be decoded."""
        if text.isascii() or not (found := _UNDECODED.search(text)):
            return ""
        byte = ord(found[0]) - 0xDC00
        return f"the byte 0x{byte:02X} is not valid {self.encoding}. Correct it, or pass --encoding."

    def _pieces(self, read: Callable[[TextIO], str]) -> Iterator[str]:
        file = self._stack.enter_context(self._source.open())
        try:
            stream = self._stack.enter_context(io.TextIOWrapper(file, self.encoding, "surrogateescape", ""))
            for _ in islice(iter(lambda: _line(stream), ""), self.skipped):
                pass
            yield from iter(lambda: read(stream), "")
        except LookupError:
            raise InputError(
                f"--encoding {self.encoding} is unknown. Try utf-8, cp1252 or gb18030."
            ) from None
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not valid {self.encoding} ({error}). Pass its real encoding as --encoding."
            ) from None


def _line(stream: TextIO) -> str:
    return stream.readline(limits.MAX_ROW_CHARACTERS + 1)
