"""Reads CSV and TSV. A stray quote costs its own row at most, and never swallows the next ones."""

import csv
from collections import deque
from collections.abc import Iterator

from ucpof.errors import InputError
from ucpof.tables import limits
from ucpof.tables.dialect import Dialect
from ucpof.tables.grid import Grid, Record
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.table import Table, excerpt
from ucpof.tables.text_file import TextFile

MAX_REREAD_LINES = 2_000_000


def read_csv(file: TextFile, dialect: Dialect, options: TableOptions, notify: Notify) -> Table:
    grid = Grid(file.name, _records(file, dialect, notify), options, notify, delimited=True)
    return Table(file.name, grid, grid.columns, from_spreadsheet=file.encoding != "utf-8")


class _Lines:
    """Feeds the parser, and remembers the lines of the record in hand so that they can be fed again."""

    def __init__(self, file: TextFile) -> None:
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
            raise csv.Error
        return line

    def keep_first(self) -> None:
        self._reread += len(self.taken) - 1
        if self._reread > MAX_REREAD_LINES:
            location = self._file.location(self.taken[0][0])
            raise InputError(
                f"{location}: too many quotes up to here are never closed. Export the file again."
            )
        self._again.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]


def _records(file: TextFile, dialect: Dialect, notify: Notify) -> Iterator[Record]:
    lines = _Lines(file)
    if dialect.announced:
        next(lines)
    parser = csv.reader(lines, delimiter=dialect.separator, skipinitialspace=dialect.spaced, strict=True)
    told = False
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
        if cells is None or (len(lines.taken) > 1 and _are_rows(lines.taken, dialect)):
            if cells is not None and not told:
                told = True
                notify(
                    f"{file.location(number)}: the quote is read as a plain character, "
                    "and not as the start of a cell of several lines."
                )
            lines.keep_first()
            cells, problem = _unquoted(line.rstrip("\r\n"), dialect)
        elif dialect.width == 1 and len(cells) > 1 and not line.startswith('"'):
            lines.keep_first()
            cells = [line.rstrip("\r\n")]
        yield Record(cells, file.location(number), problem or file.problem("".join(cells)))


def _are_rows(taken: list[tuple[int, str]], dialect: Dialect) -> bool:
    """Much TSV has no quoting. Where each line has a whole row's tabs, two quotes only seem to be a pair."""
    unquoted = dialect.separator == "\t" and dialect.width > 1 and not dialect.ours
    return unquoted and all(line.count("\t") == dialect.width - 1 for _, line in taken)


def _unquoted(line: str, dialect: Dialect) -> tuple[list[str], str]:
    """A line whose quotes break the rules. They are plain characters if it then has the right cells."""
    cells = line.split(dialect.separator) if dialect.width > 1 else [line]
    unclosed = dialect.separator != "\t" and any(cell.count('"') % 2 for cell in cells if cell[:1] == '"')
    if len(cells) == dialect.width and not unclosed:
        return cells, ""
    return cells, f"a quote in {excerpt(line)} is not closed. Close it, and double any quote inside a cell."
