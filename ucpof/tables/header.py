"""Where the column names are in the first rows of a CSV file or a sheet, if anywhere."""

import re
from collections.abc import Sequence
from statistics import median, median_high
from typing import Any

from ucpof.errors import InputError
from ucpof.tables import names
from ucpof.tables.names import name_key, written_by_ucpof
from ucpof.tables.options import TableOptions
from ucpof.tables.table import excerpt, is_blank

Cells = Sequence[Any]

MAX_TITLE_ROWS = 20
MIN_PROSE_WORDS = 4

_NUMERIC = re.compile(r"[-+]?\d[\d\s.,:/TZ+\-]*")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")


def find_header(head: Sequence[Cells], options: TableOptions, name: str) -> int | None:
    """The position of the header among these non-empty rows, or None where they are all data."""
    if options.header is False or not head:
        return None
    if options.header and options.skip_rows:
        return 0
    if (named := named_header(head, options)) is not None:
        return named
    widths = [_filled(cells) for cells in head]
    min_width = min(2, median_high(widths))
    first = next(position for position, width in enumerate(widths) if width >= min_width)
    verdict = options.header or _looks_like_header(head[first], head[first + 1 :])
    if verdict is None:
        shown = excerpt(", ".join(str(cell) for cell in head[first] if not is_blank(cell)))
        raise InputError(f"{name}: is {shown} a row of column names? Pass --header if so, else --no-header.")
    return first if verdict else None


def named_header(head: Sequence[Cells], options: TableOptions) -> int | None:
    """The first row that holds a familiar column name, and is not a title or a row of data."""
    asked = {
        name_key(name)
        for name in (*options.text_columns, options.label_column)
        if name and not name.isdigit()
    }
    certain = {*names.STANDARD_TEXT_NAMES, *names.STANDARD_LABEL_NAMES, *asked}
    known = (names.TEXT_NAMES | names.LABEL_NAMES | names.ID_NAMES) - {"no"} | certain
    widths = [_filled(cells) for cells in head]
    for position, cells in enumerate(head[:MAX_TITLE_ROWS]):
        below = head[position + 1 :]
        hits = [
            name_key(cell)
            for at, cell in enumerate(cells)
            if name_key(cell) in known and not any(_same(row, cells, at) and row != cells for row in below)
        ]
        if len(hits) >= 2 or (position == 0 and written_by_ucpof(cells)):
            return position
        if certain.isdisjoint(hits) and _could_be_data(cells, below):
            continue
        usual = median_high(widths[position:])
        spans_the_data = widths[position] >= (usual if usual <= 2 else usual * 2 / 3 + 0.1)
        if hits and spans_the_data and all(width < widths[position] for width in widths[:position]):
            return position
    return None


def word_count(value: object) -> float:
    """Scripts that put no spaces between words have about two characters a word."""
    text = str(value)[:1000]
    return max(len(text.split()), len(_UNSPACED.findall(text)) / 2)


def is_numeric(value: object) -> bool:
    """A number, a date or a time, also where it is spelled as text."""
    return not isinstance(value, str) or bool(_NUMERIC.fullmatch(value.strip()))


def _looks_like_header(first: Cells, below: Sequence[Cells]) -> bool | None:
    """Each column says whether its first cell is unlike the rest. Kinds count for more than lengths."""
    by_kind, by_length = set(), set()
    for at, cell in enumerate(first):
        rest = [row[at] for row in below if at < len(row) and not is_blank(row[at])]
        if is_blank(cell):
            continue
        if rest and all(map(is_numeric, rest)):
            by_kind.add(not is_numeric(cell))
        elif cell in rest or str(cell).startswith("__label__"):
            by_kind.add(False)
        elif word_count(cell) >= MIN_PROSE_WORDS:
            by_length.add(False)
        elif len(first) > 1 and rest and word_count(cell) <= 2 and median(map(word_count, rest)) >= 4:
            by_length.add(True)
    votes = by_kind or by_length
    return votes.pop() if len(votes) == 1 else None


def _could_be_data(cells: Cells, below: Sequence[Cells]) -> bool:
    """`question` beside a sentence may be its label, and `Question, sir` among lines is one of them."""
    among_lines = len(cells) > 1 and bool(below) and median_high(map(len, below)) == 1
    beside_prose = any(word_count(cell) >= MIN_PROSE_WORDS for cell in cells)
    return among_lines or (beside_prose and not _looks_like_header(cells, below))


def _same(row: Cells, other: Cells, at: int) -> bool:
    return at < len(row) and row[at] == other[at]


def _filled(cells: Cells) -> int:
    return sum(not is_blank(cell) for cell in cells)
