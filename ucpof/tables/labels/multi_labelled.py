"""Reads a table whose texts have any number of labels: in one column, in a column each, or in a row each."""

from collections.abc import Sequence
from typing import Any

from ucpof.data.label_sets import as_label_sets, is_indicator
from ucpof.data.labels import MAX_LABELS, Label, label_key, label_set, members, target_key
from ucpof.data.texts import LabelledRow, normalize
from ucpof.errors import InputError
from ucpof.tables.detect.columns import (
    describe,
    find_label_columns,
    find_text_columns,
    path_hint,
    row_text,
)
from ucpof.tables.labels.label_cells import split_cells
from ucpof.tables.labels.labelled import (
    Labelled,
    check_guess,
    class_names_of,
    describe_labels,
    merge_spellings,
)
from ucpof.tables.labels.random_slice import RandomRow, SliceReader
from ucpof.tables.names import as_flag, is_reviewed
from ucpof.tables.options import Notify, TableOptions, ignore
from ucpof.tables.reading import open_table
from ucpof.tables.source import StrPath
from ucpof.tables.table import Row, excerpt, is_blank, listing


def read_multi_labelled(
    path: StrPath, options: TableOptions, notify: Notify, known: Sequence[Label] = ()
) -> Labelled:
    """An empty cell means no label. Only in a review sheet does it mean that nobody has looked at the row."""
    keys, texts, cells, locations, reviewed = set(map(label_key, known)), [], list[Any](), [], []
    with open_table(path, options, notify) as table:
        table.require_rows()
        text_columns = find_text_columns(table, options, notify)
        columns, flags = find_label_columns(table, options, text_columns, keys, notify)
        column = columns[0] if len(columns) == 1 and not flags else ""
        sheet, class_names = (
            SliceReader(table) if is_reviewed(column) else None,
            class_names_of(table, column, keys),
        )
        for row in table:
            reviewed += [row] if sheet else []
            if sheet and is_blank(row.get(column)) and not row.problem:
                continue
            texts.append(row_text(row, text_columns, options.form))
            cells.append([each for each in columns if _flag(row, each)] if flags else _cell(row, columns))
            locations.append(row.location)

    lists = split_cells(cells, locations, None if sheet else options.label_separator, keys, notify)
    if not texts or not (known or any(lists)):
        raise InputError(f"{table.name}: no row has a label in {listing(columns)}. Fill that in first.")
    if left_out := len(reviewed) - len(texts) * bool(sheet):
        notify(f"{table.name}: {column!r} is empty in {left_out:,} of the rows, which are left out.")
    if column and is_indicator(lists, class_names or known):
        notify(
            f"{table.name}: each row of {column!r} is read as a 0 or 1 for every label, in the labels' order."
        )
    elif class_names:
        lists = [[_named(each, class_names) for each in own] for own in lists]
    sets = (
        [label_set(own) for own in lists] if flags else as_label_sets(lists, locations, class_names or known)
    )
    rows = list(map(LabelledRow, texts, _respelt(sets, locations, notify), locations))
    check_guess(table, options, column, {label_key(label) for own in sets for label in own}, keys)
    by_location = {row.location: row for row in rows}
    drawn = [each for row in reviewed if sheet for each in sheet.read(row, by_location.get(row.location))]
    rows = rows if sheet or not column else _rows_of_one_text_joined(rows, notify)
    notify(describe(table, len(texts), text_columns, texts[0]))
    notify(_describe(rows, columns))
    return Labelled(rows, text_columns, column, _with_guesses(drawn, keys))


def _flag(row: Row, column: str) -> bool:
    if (flag := as_flag(value := row.get(column))) is None:
        raise InputError(
            f"{row.location}: the column {excerpt(column)} stands for a label, and holds "
            f"{excerpt(value)} in place of 0 or 1. If it is no label, name each of the labels' columns with "
            "--label-column."
        )
    return flag


def _cell(row: Row, columns: Sequence[str]) -> Any:
    """Several columns hold a label each."""
    value = row.get(columns[0]) if len(columns) == 1 else [row.get(column) for column in columns]
    if isinstance(value, dict) and None not in map(as_flag, value.values()):
        return value
    if len(columns) == 1 and (hint := path_hint(value, columns[0], "--label-column")):
        raise InputError(f"{row.location}: the column {excerpt(columns[0])} holds more than labels.{hint}")
    return value


def _named(label: Label, class_names: Sequence[str]) -> Label:
    return class_names[label] if type(label) is int and 0 <= label < len(class_names) else label


def _respelt(
    sets: Sequence[tuple[Label, ...]], locations: Sequence[str], notify: Notify
) -> list[tuple[Label, ...]]:
    labels = [label for own in sets for label in own]
    if len(set(map(label_key, set(labels)))) > MAX_LABELS:
        raise InputError(
            f"{locations[-1]}: there are more labels than the limit of {MAX_LABELS:,}. Name the right "
            "column with --label-column."
        )
    where = [location for own, location in zip(sets, locations, strict=True) for _ in own]
    merged = iter(merge_spellings(labels, where, notify))
    return [label_set([next(merged) for _ in own]) for own in sets]


def _rows_of_one_text_joined(rows: list[LabelledRow], notify: Notify) -> list[LabelledRow]:
    """Where no row has several labels, a text that stands in several rows has the labels of them all."""
    if any(len(members(row.label)) > 1 for row in rows):
        return rows
    groups: dict[str, list[LabelledRow]] = {}
    for row in rows:
        groups.setdefault(normalize(row.text), []).append(row)
    if not (count := sum(len({target_key(row.label) for row in group}) > 1 for group in groups.values())):
        return rows
    notify(f"Texts that stand in several rows get the labels of all those rows: {count:,}.")
    return [
        group[0]._replace(label=label_set(each for row in group for each in members(row.label)))
        for group in groups.values()
    ]


def _describe(rows: Sequence[LabelledRow], columns: Sequence[str]) -> str:
    sizes = [len(members(row.label)) for row in rows]
    counts = describe_labels([label for row in rows for label in members(row.label)], columns)
    hint = " If a cell holds several, name what joins them with --label-separator." * (max(sizes) == 1)
    return f"{counts} Texts with several: {sum(n > 1 for n in sizes):,}. With none: {sizes.count(0):,}.{hint}"


def _with_guesses(drawn: Sequence[RandomRow], known: set[str]) -> list[RandomRow]:
    answered = [row for row in drawn if row.guess]
    lists = split_cells(
        [row.guess for row in answered], [row.location for row in answered], ";", known, ignore
    )
    guesses = iter(label_set(each for label in own for each in members(label)) for own in lists)
    return [row._replace(guess=next(guesses)) if row.guess else row for row in drawn]
