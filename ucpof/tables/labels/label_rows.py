"""The texts and label cells of a labelled table. A bad row is an error here, never skipped."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ucpof.data.label_sets import as_label_sets, is_indicator
from ucpof.data.labels import Label, fits_no_label, label_key
from ucpof.errors import InputError
from ucpof.tables.detect.columns import describe, find_column, find_text_columns, head_values, row_text
from ucpof.tables.detect.label_columns import find_label_columns
from ucpof.tables.names import LABEL_NAMES, REVIEW_REASON, SPLIT_FROM, as_flag, is_reviewed, name_key
from ucpof.tables.nested import parsed
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.reading import open_table
from ucpof.tables.source import StrPath
from ucpof.tables.table import Row, Table, excerpt, is_blank, listing

_ACCEPTED = frozenset({"accept", "accepted", "approved"})
_VERDICTS = _ACCEPTED | {"reject", "rejected", "ignore", "ignored", "skip", "skipped"}


@dataclass
class LabelRows:
    """Several `columns` give one cell, a list. With `flags`, each of them stands for a label.

    `sheet` has all rows of a review sheet, with those that nobody has filled in.
    """

    table: Table
    text_columns: tuple[str, ...]
    columns: list[str]
    flags: bool
    texts: list[str] = field(default_factory=list)
    cells: list[Any] = field(default_factory=list)
    locations: list[str] = field(default_factory=list)
    sheet: list[Row] = field(default_factory=list)
    left_out: int = 0

    @property
    def column(self) -> str:
        """Empty unless one column has all the labels."""
        return self.columns[0] if len(self.columns) == 1 and not self.flags else ""

    @property
    def picked(self) -> bool:
        """Whether it is a sheet that says why each row is on it."""
        return bool(self.sheet) and name_key(REVIEW_REASON) in map(name_key, self.table.columns)

    @property
    def split(self) -> Label | None:
        """The label that it is a sheet for splitting."""
        columns = [column for column in self.table.columns if name_key(column) == name_key(SPLIT_FROM)]
        cells = (row.get(column) for column in columns for row in self.sheet)
        return next((cell for cell in cells if not is_blank(cell)), None)

    def named(self, lists: list[list[Label]], known: Sequence[Label], notify: Notify) -> list[list[Label]]:
        """With labels in place of vectors of 0 and 1, and of the numbers that the file has names for."""
        names, keys = self.table.class_names.get(self.column, ()), set(map(label_key, known))
        if keys.isdisjoint(map(label_key, names)) and not keys.isdisjoint(map(str, range(len(names)))):
            names = ()  # The classifier knows the classes by their numbers.
        if self.column and is_indicator(lists, names or known):
            notify(f"Each row of {self.column!r} is read as a 0 or 1 for every label, in the labels' order.")
            return list(map(list, as_label_sets(lists, self.locations, names or known)))
        if not names:
            return lists
        # A test split has -1 for no label.
        numbered: dict[Label, Label] = dict(enumerate(names))
        return [[numbered.get(each, each) for each in own if each != -1] for own in lists]

    def check_guess(self, options: TableOptions, labels: Collection[Label], known: Collection[Label]) -> None:
        """A column that is only guessed to hold the labels must have one of the `known` ones, if any are."""
        column, fitted = self.column, options.fitted_label_column
        if not (column and labels and known) or options.label_column or self.sheet:
            return
        if fitted and find_column(self.table, fitted) == column:
            return
        # Once `fit` was told that the labels are elsewhere, a column called `label` may hold anything.
        guessed = name_key(column) not in LABEL_NAMES or (fitted and len(self.table.columns) > 2)
        strange = set(map(label_key, labels)).isdisjoint(map(label_key, known))
        if guessed and strange and not any(map(fits_no_label, labels)):
            raise InputError(
                f"{self.table.name}: the column {column!r} has none of the classifier's labels. If it does "
                "hold new ones, name it with --label-column."
            )

    def describe(self) -> str:
        return describe(self.table, len(self.texts), self.text_columns, self.texts[0])


def read_label_rows(
    path: StrPath, options: TableOptions, notify: Notify, known: Collection[str], *, multi_label: bool
) -> LabelRows:
    """In a review sheet the label is `correct_label`, and rows that nobody has filled in are left out."""
    with open_table(path, options, notify) as table:
        table.require_rows()
        texts = find_text_columns(table, options, notify)
        columns, flags = find_label_columns(table, options, texts, known, notify, multi_label=multi_label)
        found = LabelRows(table, texts, columns, flags)
        is_sheet = is_reviewed(found.column)
        for row in table if is_sheet else _accepted(found, notify):
            found.sheet += [row] * is_sheet
            if is_sheet and is_blank(row.get(found.column)) and not row.problem:
                continue
            found.texts.append(row_text(row, texts, options.form))
            found.locations.append(row.location)
            cells = (
                [column for column in columns if _flag(row, column)]
                if flags
                else [_cell(row, c) for c in columns]
            )
            found.cells.append(cells[0] if found.column else cells)
    if not found.texts:
        raise InputError(f"{table.name}: no row has a label in {listing(columns)}. Fill that in first.")
    if is_sheet and (blank := len(found.sheet) - len(found.texts)):
        found.left_out = blank
        notify(f"{table.name}: {found.column!r} is empty in {blank:,} of the rows, which are left out.")
    return found


def _accepted(found: LabelRows, notify: Notify) -> Iterator[Row]:
    """An annotation tool such as Prodigy also saves the labels that were proposed and turned down."""
    table, taken = found.table, [*found.text_columns, *found.columns]

    def is_verdict(column: str) -> bool:
        words = [label_key(value) for value in head_values(table, column)]
        mostly = sum(word in _VERDICTS for word in words) > len(words) / 2
        return column not in taken and (mostly or not {"reject", "rejected"}.isdisjoint(words))

    column = next((c for c in table.columns if name_key(c) in ("answer", "verdict") and is_verdict(c)), None)
    for row in table:
        verdict = "" if column is None or is_blank(row.get(column)) else label_key(row.get(column))
        if column is None or row.problem or verdict in _ACCEPTED:
            yield row
        elif verdict in _VERDICTS or not verdict:
            found.left_out += 1
        else:
            raise InputError(f"{row.location}: {column!r} is {excerpt(verdict)}. Make it accept or reject.")
    if count := found.left_out:
        notify(f"{table.name}: {count:,} rows are left out, since their {column!r} is not accept.")


def _flag(row: Row, column: str) -> bool:
    if (flag := as_flag(value := row.get(column))) is None:
        raise InputError(
            f"{row.location}: the column {excerpt(column)} stands for a label, and holds "
            f"{excerpt(value)} in place of 0 or 1. If it is no label, name each of the labels' columns with "
            "--label-column."
        )
    return flag


def _cell(row: Row, column: str) -> Any:
    """A path that runs into a plain value would read a labelled row as one without labels."""
    for dot in re.finditer(r"\.", "" if column in row.values else column):
        found = parsed(row.get(start := column[: dot.start()]))
        for value in found if start.endswith("*") and found else [found]:
            if not is_blank(value) and not isinstance(parsed(value), dict | list):
                raise InputError(
                    f"{row.location}: the path {column!r} ends early, at {excerpt(value)}. Write the labels "
                    "of all rows in one form."
                )
    return row.get(column)
