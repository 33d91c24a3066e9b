"""How a delimited text file separates its cells."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode

from ucpof.errors import InputError
from ucpof.tables import limits
from ucpof.tables.detect.header import is_numeric, is_prose, is_unspaced, looks_like_header, named_header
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
    may_be_punctuation: bool = False  # Nothing shows that the lines are more than sentences.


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
    titled = name_key(next((line for line in sample if line.strip()), "")[:100].strip('"\r\n')) in TEXT_NAMES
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
        # One cell past the limit is enough for the reader to refuse the row.
        return [cells[: limits.MAX_COLUMNS + 1] for cells in rows if "".join(cells).strip()]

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
    # Whoever names a second column, or a separator, has said that there are cells.
    confirmed = announced or options.separator or options.label_column or set(options.text_columns) - {"1"}
    punctuation = False
    if header is None and not confirmed and separator != "\t" and 1 < width <= limits.MAX_COLUMNS:
        if _splits_only_numbers(sample, rows, separator):
            return Dialect(separator, 1)
        quoted = any(line.startswith('"') or f'{separator}"' in line for line in sample)
        punctuation = not quoted and _may_be_sentences(rows, width, separator)
    return Dialect(
        separator, width, header is not None, _regularity(rows), spaced, ours, announced, punctuation
    )


def _splits_only_numbers(sample: Sequence[str], rows: Sequence[Sequence[str]], separator: str) -> bool:
    """As in `I paid $1,200 for it`. Any other comma there has a space after it."""
    text = "".join(sample)
    if separator != "," or re.search(r"(?<!\d),\S|,[^\d\s]", text) or not re.search(r"\d,\d", text):
        return False
    return not any(all(map(is_numeric, column)) for column in zip(*rows[1:] or rows, strict=False))


def _may_be_sentences(rows: Sequence[Sequence[str]], width: int, separator: str) -> bool:
    """True where the rows have no header, and no column of numbers, ids or labels."""
    full = list(dict.fromkeys(tuple(cell.strip() for cell in cells) for cells in rows if len(cells) == width))
    if not any(is_prose(separator.join(cells)) for cells in full):
        return False
    if len(rows[0]) == width and looks_like_header(rows[0], rows[1:]):
        return False
    for at, column in enumerate(zip(*full, strict=True)):
        unspaced = any(map(is_unspaced, column))
        words = not unspaced and not any(" " in cell for cell in column)
        repeats = len(set(column)) <= 0.75 * len(column)
        if at == 0:  # Sentences often begin with one word, such as a greeting.
            words = words and all(re.search(r"[\d_]", cell) for cell in column)
            repeats = repeats and not unspaced
        if words or repeats or all(map(is_numeric, column)):
            return False
    return True


def _regularity(rows: Sequence[Sequence[str]]) -> float:
    widths = [len(cells) for cells in rows if cells]
    return widths.count(mode(widths[::-1])) / len(widths) if widths else 0.0


def _checked(separator: str) -> str:
    separator = _SEPARATOR_WORDS.get(separator.lower(), separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"--separator must be one character, or 'tab', and {separator!r} cannot be used.")
    return separator
