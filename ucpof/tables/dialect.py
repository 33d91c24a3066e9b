"""How a delimited text file separates its cells."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode

from ucpof.errors import InputError
from ucpof.tables import limits
from ucpof.tables.header import named_header
from ucpof.tables.names import TEXT_NAMES, name_key, written_by_ucpof
from ucpof.tables.options import TableOptions

SEPARATORS = ("\t", ",", ";", "|")

_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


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
        return _try(sample, _checked(given), options, bool(announced))

    dialects = [_try(sample, separator, options, False) for separator in dict.fromkeys((usual, *SEPARATORS))]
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


def _try(sample: Sequence[str], separator: str, options: TableOptions, announced: bool) -> Dialect:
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
