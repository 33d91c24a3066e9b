"""Reads a table whose texts have one label each. One that seems to have several is refused."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ucpof.data.labels import Label, check_label, label_key
from ucpof.data.texts import LabelledRow, normalize
from ucpof.errors import InputError
from ucpof.tables.labels.label_cells import find_joined, listed_labels
from ucpof.tables.labels.label_rows import LabelRows, read_label_rows
from ucpof.tables.labels.random_slice import RandomRow, read_slice
from ucpof.tables.labels.spellings import describe_labels, merge_spellings
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.source import StrPath
from ucpof.tables.table import excerpt, is_blank, listing

_SEVERAL = "If a text can have several labels or none, fit with --multi-label."
# Any data set has a few texts that were labelled twice, and differently.
MAX_CONFLICTING_SHARE = 0.1


@dataclass(frozen=True)
class Labelled:
    """The rows of a labelled table, and the columns that their texts and labels were in.

    `drawn` is the random slice of a sheet, with the rows that have no label. A sheet's other rows were
    `picked`. `left_out` rows of the file are not among `rows`. A multi-label table with a 0 or 1 for each
    label says nothing of other labels: `covers` then has those that it speaks of. A sheet may `split` one.
    """

    rows: list[LabelledRow]
    text_columns: tuple[str, ...]
    label_column: str
    drawn: Sequence[RandomRow] = ()
    covers: tuple[Label, ...] | None = None
    picked: bool = False
    left_out: int = 0
    split: Label | None = None


def read_labelled(
    path: StrPath, options: TableOptions, notify: Notify, known: Collection[Label] = ()
) -> Labelled:
    keys = set(map(label_key, known))
    found = read_label_rows(path, options, notify, keys, multi_label=False)
    as_typed = {label_key(cell) for cell in found.cells if options.single_label and isinstance(cell, str)}
    listed = listed_labels(found.cells, found.locations, keys | as_typed, found.column)
    lists = [[cell] if own is None else own for cell, own in zip(found.cells, listed, strict=True)]
    labels = [_only_label(found, at, own) for at, own in enumerate(found.named(lists, list(known), notify))]
    found.check_guess(options, set(labels), known)
    labels = merge_spellings(labels, found.locations, notify)
    rows = list(map(LabelledRow, found.texts, labels, found.locations))
    if not options.single_label and (doubt := _joined(rows, keys) or (not found.sheet and _repeated(rows))):
        raise InputError(f"{doubt} {_SEVERAL} If each row has one label as it stands, pass --single-label.")
    notify(found.describe())
    notify(describe_labels(labels, found.columns))
    drawn = read_slice(found.table, found.sheet, rows)
    return Labelled(
        rows, found.text_columns, found.column, drawn, None, found.picked, found.left_out, found.split
    )


def _only_label(found: LabelRows, at: int, labels: Sequence[Label]) -> Label:
    cell, location = found.cells[at], found.locations[at]
    if len(set(map(label_key, labels))) == 1:
        return check_label(labels[0], location)
    if not labels:
        several = "" if is_blank(cell) or isinstance(cell, int) else f" {_SEVERAL}"
        raise InputError(f"{location}: the label is missing. Give the row one, or remove it.{several}")
    if isinstance(cell, str) and not re.search(r"[\"']", cell):  # Quoted labels are a list beyond doubt.
        otherwise = f"If {excerpt(cell)} is one label, pass --single-label."
    elif found.column or found.flags:
        otherwise = "Otherwise keep one."
    else:
        position = (
            found.table.columns.index(found.columns[0]) + 1 if found.columns[0] in found.table.columns else 1
        )
        otherwise = f"If only the first of {listing(found.columns)} counts, pass --label-column {position}."
    raise InputError(f"{location}: the text has several labels, {listing(labels, 5)}. {_SEVERAL} {otherwise}")


def _joined(rows: Sequence[LabelledRow], known: set[str]) -> str | None:
    first = {row.label: row.location for row in reversed(rows)}
    label = find_joined([label for label in reversed(first) if isinstance(label, str)], known)
    return label and f"{first[label]}: {excerpt(label)} looks like several labels."


def _repeated(rows: Sequence[LabelledRow]) -> str | None:
    """A multi-label table may have a row for each label of a text."""
    first: dict[str, LabelledRow] = {}
    again = {
        text: row for row in rows if first.setdefault(text := normalize(row.text), row).label != row.label
    }
    if len(again) <= max(1, MAX_CONFLICTING_SHARE * len(first)):
        return None
    row = next(iter(again.values()))
    return f"{row.location}: the text has another label in an earlier row, as {len(again):,} texts have."
