"""The labels of multi-label texts, as a program gives them: a list for each text, or an indicator matrix."""

import re
from collections.abc import Iterable, Sequence
from itertools import compress, islice
from typing import Any

from ucpof.data.labels import MAX_LABELS, Label, check_label, fits_no_label, label_key, label_set
from ucpof.data.texts import check_collection
from ucpof.errors import InputError

LabelSet = tuple[Label, ...]
_BITS = {"0": False, "false": False, "1": True, "true": True}


def label_rows(values: Any, name: str) -> tuple[list[Any], list[Label] | None]:
    """A value for each text, and the names of the columns if `values` is a data frame."""
    if hasattr(values, "toarray"):
        values = values.toarray()
    if hasattr(values, "columns") and len(values.columns) > 1:
        return values.to_numpy().tolist(), [check_label(each, f"{name}.columns") for each in values.columns]
    return list(check_collection(values, name)), None


def check_label_list(value: Any, location: str) -> list[Label]:
    """A lone label is a list of one."""
    if isinstance(value, str | bytes | dict) or not isinstance(value, Iterable):
        return [check_label(value, location)]
    labels = [check_label(each, location) for each in islice(value, MAX_LABELS + 1)]
    if len(labels) > MAX_LABELS:
        raise InputError(f"{location}: there are more labels than the limit of {MAX_LABELS:,}.")
    return labels


def is_indicator(lists: Sequence[Sequence[Label]], known: Sequence[Label]) -> bool:
    """Whether all are rows of 0 and 1, and not lists of the labels 0 and 1."""
    widths = set(map(len, lists))
    if len(widths) != 1 or (width := widths.pop()) < 2:
        return False
    if not all(label_key(each) in _BITS for each in {value for row in lists for value in row}):
        return False
    return width > 2 or len(known) <= 2 or any(row[0] == row[1] for row in lists)


def as_label_sets(
    lists: Sequence[Sequence[Label]], locations: Sequence[str], known: Sequence[Label] = ()
) -> list[LabelSet]:
    """The columns of an indicator matrix are the `known` labels in their order, or else numbered from 0."""
    if is_indicator(lists, known):
        if known and len(known) != len(lists[0]):
            raise InputError(
                f"{locations[0]}: there are {len(lists[0]):,} values of 0 or 1, and {len(known):,} labels. "
                "Give one value for each label, in the order of the labels, or list the labels that apply."
            )
        columns = known or range(len(lists[0]))
        lists = [list(compress(columns, (_BITS[label_key(each)] for each in row))) for row in lists]
    for row, location in zip(lists, locations, strict=True):
        if len(row) > 1 and any(map(fits_no_label, row)):
            raise InputError(f"{location}: the text has labels, and is also marked as fitting none.")
    return [label_set(each for each in row if not fits_no_label(each)) for row in lists]


def check_label_sets(values: Any, name: str, known: Sequence[Label] = ()) -> list[LabelSet]:
    rows, columns = label_rows(values, name)
    locations = [f"{name}[{at}]" for at in range(len(rows))]
    for row, location in zip(rows, locations, strict=True):
        if isinstance(row, str) and row not in known and re.search(r"[;|,#]|^\[", row):
            raise InputError(f"{location}: is {row[:80]!r} one label or several? Give a list of labels.")
    lists = list(map(check_label_list, rows, locations))
    if columns and lists and not is_indicator(lists, ()):
        raise InputError(f"{name} is a table, so it must hold only 0 and 1, with a column for each label.")
    return as_label_sets(lists, locations, named_columns(values) or known or columns or ())


def named_columns(values: Any) -> list[Label]:
    """Of a data frame of 0 and 1. Numbered columns are its default, and name nothing."""
    columns = [check_label(each, "A column's name") for each in getattr(values, "columns", ())]
    return columns if len(columns) > 1 and columns != list(range(len(columns))) else []


def indicator_labels(values: Any, name: str) -> list[Label]:
    """The labels that the columns of an indicator matrix stand for, in their order. Empty for lists."""
    rows, columns = label_rows(values, name)
    lists = [check_label_list(row, f"{name}[{at}]") for at, row in enumerate(rows)]
    return (columns or list(range(len(lists[0])))) if is_indicator(lists, ()) else []
