"""Reads CSV and TSV. A stray quote costs its own row at most, and never swallows the next ones."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import mode

from ucpof.errors import InputError
from ucpof.tables import limits
from ucpof.tables.header import named_header
from ucpof.tables.names import TEXT_NAMES, name_key, written_by_ucpof
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.records import Record, table_of_records
from ucpof.tables.table import Table, excerpt
from ucpof.tables.text_file import TextFile

SEPARATORS = ("\t", ",", ";", "|")

_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}

MAX_REREAD_LINES = 2_000_000


@dataclass(frozen=True)
class Dialect:
    """`width` is the header's number of cells, or else the usual one. At 1, nothing is separated."""

    separator: str
    width: int
    named: bool = False  # The header has a familiar name.
    regular: float = 0.0  # The share of rows that have `width` cells.
    spaced: bool = False  # Every separator has a space after it, which is not part of the cell.
    ours: bool = False
    announced: bool = False  # By a first line such as `sep=;`.


def find_dialect(sample: Sequence[str], options: TableOptions, usual: str) -> Dialect:
    """The separator that gives familiar names, or else rows of one width. `usual` wins a tie."""
    # The limit is the whole process's, and its default of 128 KiB is less than a long document.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_CHARACTERS))
    announced = re.fullmatch(r'"?sep=(.)"?[\s,;]*', sample[0], re.IGNORECASE) if sample else None
    sample = sample[1:] if announced else sample
    if given := options.separator or (announced and announced[1]):
        return _measure(sample, _checked(given), options, bool(announced))

    dialects = [
        _measure(sample, separator, options, False) for separator in dict.fromkeys((usual, *SEPARATORS))
    ]
    # In a single column of prose, commas are punctuation: a space follows them, and their number varies.
    plausible = [
        dialect
        for dialect in dialects
        if dialect.width > 1 and (dialect.named or dialect.regular >= (1 if dialect.spaced else 0.6))
    ]
    best = max(plausible, key=lambda d: (d.named, not d.spaced, round(d.regular, 1)), default=None)
    titled = name_key(next((line for line in sample if line.strip()), "").strip('"\r\n')) in TEXT_NAMES
    if best is None or (titled and not best.named):
        return Dialect(usual, 1)
    return best


def _measure(sample: Sequence[str], separator: str, options: TableOptions, announced: bool) -> Dialect:
    def parse(*, spaced: bool) -> list[list[str]]:
        try:
            rows = list(csv.reader(sample, delimiter=separator, skipinitialspace=spaced, strict=True))
        except csv.Error:
            # A stray quote, or the sample ends inside a cell: each line must then stand for itself too.
            whole = list(csv.reader(sample, delimiter=separator, skipinitialspace=spaced))
            single = [
                next(csv.reader([line], delimiter=separator, skipinitialspace=spaced)) for line in sample
            ]
            rows = max(whole, single, key=lambda rows: _regularity(rows) * (len(rows) > 2))
        return [cells for cells in rows if "".join(cells).strip()]

    try:
        rows = parse(spaced=False)
        starts = [cells[1:] for cells in rows if len(cells) > 1]
        spaced = bool(starts) and sum(cells[0][:1] == " " for cells in starts) >= 0.8 * len(starts)
        rows = parse(spaced=True) if spaced else rows
    except csv.Error:
        rows = []
    if not rows:
        return Dialect(separator, 1, announced=announced)
    header = named_header(rows, options)
    width = mode(map(len, rows[::-1])) if header is None else len(rows[header])
    ours = header is not None and written_by_ucpof(rows[header])
    return Dialect(separator, width, header is not None, _regularity(rows), spaced, ours, announced)


def _regularity(rows: Sequence[Sequence[str]]) -> float:
    widths = [len(cells) for cells in rows if cells]
    return widths.count(mode(widths[::-1])) / len(widths) if widths else 0.0


def _checked(separator: str) -> str:
    separator = _SEPARATOR_WORDS.get(separator.lower(), separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"--separator must be one character, or 'tab', and {separator!r} cannot be used.")
    return separator


def read_csv(file: TextFile, dialect: Dialect, options: TableOptions, notify: Notify) -> Table:
    return table_of_records(file.name, _records(file, dialect, notify), options, notify, delimited=True)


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

    def rewind(self) -> None:
        """Ends the record after its first line."""
        self._reread += len(self.taken) - 1
        if self._reread > MAX_REREAD_LINES:
            location = self._file.location(self.taken[0][0])
            raise InputError(f"{location}: too many quotes up to here are never closed. Export it again.")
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


def _unquoted(line: str, dialect: Dialect) -> tuple[list[str], str]:
    """A line whose quotes break the rules. They are plain characters if it then has the right cells."""
    cells = line.split(dialect.separator) if dialect.width > 1 else [line]
    unclosed = dialect.separator != "\t" and any(cell.count('"') % 2 for cell in cells if cell[:1] == '"')
    if len(cells) == dialect.width and not unclosed:
        return cells, ""
    return cells, f"a quote in {excerpt(line)} is not closed. Close it, and double any quote inside a cell."
