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
    position = named_header(head, options)
    if position is None:
        position = _unnamed_header(head, options, name)
    if position and any(_is_data(row, head[position], head[position + 1 :]) for row in head[:position]):
        if options.header:
            return 0
        raise InputError(
            f"{name}: {_shown(head[position])} looks like a header, but the rows above it look like data. "
            "Pass --no-header if all rows are data, --header if the first row names the columns, or "
            "--skip-rows N to leave out the N lines above the header."
        )
    return position


def is_second_header(header: Cells, row: Cells, below: Sequence[Cells]) -> bool:
    """Whether the row under a header describes the columns: it has words above numbers, or names again."""
    signs = set()
    for at, (name, cell) in enumerate(zip(header, row, strict=False)):
        if isinstance(cell, str) and re.search(r"[^\W\d]{2}", cell) and not re.search(r"\d", cell):
            rest = _column(below, at)
            echo = name_key(cell).replace(" ", "") == name_key(name).replace(" ", "")
            if cell not in rest and (echo or (len(rest) > 1 and all(map(is_numeric, rest)))):
                signs.add(cell)
    return len(signs) >= 2 and row != header


def _unnamed_header(head: Sequence[Cells], options: TableOptions, name: str) -> int | None:
    widths = [_filled(cells) for cells in head]
    min_width = min(2, median_high(widths))
    first = next(position for position, width in enumerate(widths) if width >= min_width)
    verdict = options.header or looks_like_header(head[first], head[first + 1 :])
    if verdict is None:
        shown = _shown(head[first])
        raise InputError(f"{name}: is {shown} a row of column names? Pass --header if so, else --no-header.")
    return first if verdict else None


def named_header(head: Sequence[Cells], options: TableOptions) -> int | None:
    """The first row that holds a familiar column name, and is not a title or a row of data."""
    given = (*options.text_names, options.label_column or options.fitted_label_column)
    asked = {name_key(name) for name in given if name and not name.isdigit()}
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
        if position and _among_lines(cells, below):
            continue
        if len(hits) >= 2 or (position == 0 and written_by_ucpof(cells)):
            return position
        if certain.isdisjoint(hits) and _could_be_data(cells, below):
            continue
        usual = median_high(widths[position:])
        spans_the_data = widths[position] >= (usual if usual <= 2 else usual * 2 / 3 + 0.1)
        if hits and spans_the_data and all(width < widths[position] for width in widths[:position]):
            return position
    return None


def is_prose(value: object) -> bool:
    return isinstance(value, str) and word_count(value) >= MIN_PROSE_WORDS


def is_unspaced(text: str) -> bool:
    return bool(_UNSPACED.search(text))


def word_count(value: object) -> float:
    """Scripts that put no spaces between words have about two characters a word."""
    text = str(value)[:1000]
    return max(len(text.split()), len(_UNSPACED.findall(text)) / 2)


def is_numeric(value: object) -> bool:
    """A number, a date or a time, also where it is spelled as text."""
    return not isinstance(value, str) or bool(_NUMERIC.fullmatch(value.strip()))


def looks_like_header(first: Cells, below: Sequence[Cells]) -> bool | None:
    """Each column says whether its first cell is unlike the rest. Kinds count for more than lengths."""
    by_kind, by_length = set(), set()
    for at, cell in enumerate(first):
        rest = _column(below, at)
        if is_blank(cell):
            continue
        if rest and all(map(is_numeric, rest)):
            by_kind.add(not is_numeric(cell))
        elif cell in rest or str(cell).startswith("__label__"):
            by_kind.add(False)
        elif is_prose(cell):
            by_length.add(False)
        elif len(first) > 1 and rest and word_count(cell) <= 2 and median(map(word_count, rest)) >= 4:
            by_length.add(True)
    votes = by_kind or by_length
    return votes.pop() if len(votes) == 1 else None


def _could_be_data(cells: Cells, below: Sequence[Cells]) -> bool:
    """`question` beside a sentence may be its label, and `Question, sir` among lines is one of them."""
    beside_prose = any(map(is_prose, cells))
    return _among_lines(cells, below) or (beside_prose and not looks_like_header(cells, below))


def _among_lines(cells: Cells, below: Sequence[Cells]) -> bool:
    return len(cells) > 1 and bool(below) and median_high(map(len, below)) == 1


def _is_data(row: Cells, header: Cells, below: Sequence[Cells]) -> bool:
    """Whether a row above a header is like the rows below it, and so no title."""
    if _filled(row) < _filled(header) or any(isinstance(cell, str) and cell[:1] == " " for cell in row[1:2]):
        return False
    if any(not is_blank(row[at]) and _same(other, row, at) for other in below for at in range(len(row))):
        return True
    standard = {*names.STANDARD_TEXT_NAMES, *names.STANDARD_LABEL_NAMES}
    return any(map(is_prose, row)) or standard.isdisjoint(map(name_key, header))


def _column(rows: Sequence[Cells], at: int) -> list[Any]:
    return [row[at] for row in rows if at < len(row) and not is_blank(row[at])]


def _shown(cells: Cells) -> str:
    return excerpt(", ".join(str(cell) for cell in cells if not is_blank(cell)))


def _same(row: Cells, other: Cells, at: int) -> bool:
    return at < len(row) and row[at] == other[at]


def _filled(cells: Cells) -> int:
    return sum(not is_blank(cell) for cell in cells)
