"""Reads CSV and TSV. A stray quote costs its own row at most, and never swallows the next ones."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from ucpof.errors import InputError
from ucpof.tables import limits
from ucpof.tables.detect.dialect import Dialect
from ucpof.tables.formats.records import Record, table_of_records
from ucpof.tables.formats.text_file import TextFile
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.table import Table, excerpt

MAX_REREAD_LINES = 2_000_000


def read_csv(file: TextFile, dialect: Dialect, options: TableOptions, notify: Notify) -> Table:
    return table_of_records(file.name, _records(file, dialect, notify), options, notify, delimited=True)


class _Lines:
    """Feeds the parser, and remembers the lines of the record in hand so that they can be fed again."""

    def __init__(self, file: TextFile, separator: str) -> None:
        self._separator = separator
        self._file = file
        self._fresh = file.lines()
        self._again: deque[tuple[int, str]] = deque()
        self._reread = 0
        self._size = 0
        self.taken: list[tuple[int, str]] = []

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        number, line = self._again.popleft() if self._again else next(self._fresh)
        self._size = len(line) + (self._size if self.taken else 0)
        self.taken.append((number, line))
        if self._size > limits.MAX_ROW_CHARACTERS:
            if self._quote_closes(number):
                raise limits.row_too_long(self._file.location(self.taken[0][0]))
            raise csv.Error
        return line

    def _quote_closes(self, start: int) -> bool:
        """Whether the next single quote from this line on ends a cell. If not, the open one is a stray."""
        with self._file.reopened() as file:
            for number, line in file.lines():
                if number >= start and '"' in (rest := line.replace('""', "")):
                    return rest.partition('"')[2][:1] in ("", "\r", "\n", self._separator)
        return False

    def rewind(self) -> None:
        """Ends the record after its first line."""
        self._reread += len(self.taken) - 1
        if self._reread > MAX_REREAD_LINES:
            location = self._file.location(self.taken[0][0])
            raise InputError(f"{location}: too many quotes up to here are never closed. Export it again.")
        self._again.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]


def _records(file: TextFile, dialect: Dialect, notify: Notify) -> Iterator[Record]:
    lines = _Lines(file, dialect.separator)
    if dialect.announced:
        next(lines)
    parser = csv.reader(lines, delimiter=dialect.separator, skipinitialspace=dialect.spaced, strict=True)
    told = set()

    def tell(number: int, notice: str) -> None:
        if notice not in told:
            told.add(notice)
            notify(f"{file.location(number)}: {notice}")

    while True:
        lines.taken.clear()
        cells: list[str] | None
        try:
            cells = next(parser)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        number, line = lines.taken[0]
        problem = ""
        if (cells is None or len(cells) != dialect.width) and (unescaped := _unescaped(line, dialect)):
            tell(number, 'a quote with a backslash before it (\\") is read as a plain quote.')
            lines.rewind()
            cells = unescaped
        elif cells is None or (len(lines.taken) > 1 and _are_rows(lines.taken, dialect)):
            if cells is not None:
                tell(
                    number, "the quote is read as a plain character, not as opening a cell of several lines."
                )
            lines.rewind()
            cells, problem = _unquoted(line.rstrip("\r\n"), dialect)
        elif dialect.width == 1 and len(cells) > 1 and not line.startswith('"'):
            lines.rewind()
            cells = [line.rstrip("\r\n")]
        yield Record(cells, file.location(number), problem or file.problem("".join(cells)))


def _are_rows(taken: list[tuple[int, str]], dialect: Dialect) -> bool:
    """Much TSV has no quoting. Where each line has a whole row's tabs, two quotes only seem to be a pair."""
    unquoted = dialect.separator == "\t" and dialect.width > 1 and not dialect.ours
    return unquoted and all(line.count("\t") == dialect.width - 1 for _, line in taken)


def _unescaped(line: str, dialect: Dialect) -> list[str]:
    """The cells of a line that writes a quote as `\\"`, as databases do, if that gives it the right cells."""
    if '\\"' not in line:
        return []
    standard = re.sub(r'\\(["\\])', lambda found: found[1].replace('"', '""'), line)
    parser = csv.reader([standard], delimiter=dialect.separator, skipinitialspace=dialect.spaced, strict=True)
    with suppress(csv.Error):
        if len(cells := next(parser)) == dialect.width:
            return cells
    return []


def _unquoted(line: str, dialect: Dialect) -> tuple[list[str], str]:
    """A line whose quotes break the rules. They are plain characters if it then has the right cells."""
    cells = line.split(dialect.separator) if dialect.width > 1 else [line]
    unclosed = dialect.separator != "\t" and any(cell.count('"') % 2 for cell in cells if cell[:1] == '"')
    if '\\"' in line and any(cell[:1] == '"' for cell in cells) and dialect.separator != "\t":
        return cells, f'{excerpt(line)} has a backslash before a quote. Write a quote inside a cell as "".'
    if len(cells) == dialect.width and not unclosed:
        return cells, ""
    return cells, f"a quote in {excerpt(line)} is not closed. Close it, and double any quote inside a cell."
