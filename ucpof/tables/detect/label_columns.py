"""Which columns hold the labels."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import Any

from ucpof.data.labels import label_key
from ucpof.errors import InputError
from ucpof.tables import names
from ucpof.tables.detect.columns import (
    MAX_PATHS,
    asked_column,
    first_named,
    fitted_column,
    head_values,
    holds_prose,
    is_id,
    own_columns,
    refuse_unreadable,
)
from ucpof.tables.names import as_flag, name_key
from ucpof.tables.nested import last_key, leaves, parsed
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.table import Table, listing

_FLAG = "--label-column"
_MONTH = r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b"
# What an export tells of a row, and nobody sorts texts into.
_FACT = re.compile(
    r"\d{1,4}([-/.年])\s?\d{1,2}(\1|月)\s?\d|\b\d{4}-[wq]?\d\d?\b|\b\d\d?/\d{4}\b|\d:\d\d"  # Dates and times
    rf"|{_MONTH}[-/., ]+\d|\d[-/. ]+{_MONTH}|\bago$"
    r"|\w@\w|^@\w|://|^www\."  # Addresses
    r"|\d{5}|^[0-9a-f-]{16,}$|^\+?\(?\d{2,}\)?([ -]\d{2,}){2}"  # Ids and telephone numbers
    r"|^\W*\d+[.,]\d*[1-9]\d*\W*$",  # Amounts
    re.IGNORECASE,
)


def find_label_columns(
    table: Table,
    options: TableOptions,
    texts: Sequence[str],
    known: Collection[str],
    notify: Notify,
    *,
    multi_label: bool,
) -> tuple[list[str], bool]:
    """The columns, and whether each stands for one label and holds 0 or 1. `known` are labels' keys."""
    if len(options.label_columns) > 1:
        asked = [asked_column(table, name, _FLAG) for name in options.label_columns]
        return asked, any(_holds_flags(table, column) and head_values(table, column) for column in asked)
    free = [column for column in own_columns(table) if column not in texts]
    if not (options.label_column or any(map(names.is_reviewed, free)) or options.fitted_label_column in free):
        flags = _indicator_columns(table, options, texts)
        rivals = (c for c in free if _is_named(c) or (c not in flags and _could_be_labels(table, c)))
        if flags and (multi_label or not any(rivals)):
            own = [column for column in flags if label_key(column) in known] or flags
            if others := [column for column in flags if column not in own]:
                notify(
                    f"{table.name}: {listing(others)} are no labels of the classifier, and are left out. "
                    "If one is a new label, add it with --new-label."
                )
            return own, True
        stems = {column: name_key(column).rstrip("0123456789 .") for column in free}
        named = [column for column, stem in stems.items() if _is_named(stem)]
        named = [column for column in named if stems[column] in names.STANDARD_LABEL_NAMES] or named
        alike = len({stems[column] for column in named}) == 1  # Such as `tag 1` and `tag 2`.
        if alike and (multi_label or len(named) > 1):
            return named, False
        if named and multi_label:
            raise _doubt(table, named, texts)
    column = find_label_column(table, options, texts, notify)
    values = head_values(table, column)
    ticked = values and all(as_flag(value) is not None and label_key(value) not in known for value in values)
    if multi_label and ticked and not (_is_named(column) or names.is_reviewed(column)):
        return [column], True
    by_position = (options.label_column or "").isdecimal()
    return [column] if by_position else table.repeats.get(column, [column]), False


def find_label_column(table: Table, options: TableOptions, texts: Sequence[str], notify: Notify) -> str:
    if options.label_column:
        column = asked_column(table, options.label_column, _FLAG)
        if column in texts:
            raise InputError(f"{table.name}: the column {column!r} cannot be both text and label.")
        return column
    free = [column for column in own_columns(table) if column not in texts]
    # A review sheet still has the column that `fit` was given, with the labels from before the review.
    reviewed = any(map(names.is_reviewed, free))
    if not reviewed and (fitted := fitted_column(table, options.fitted_label_column, texts, notify)):
        return fitted
    named = first_named(free, names.STANDARD_LABEL_NAMES) or [
        column for column in free if name_key(column) in names.LABEL_NAMES
    ]
    left = [column for column in free if not is_id(column)]
    found = named or [column for column in left if _could_be_labels(table, column)]
    # Among an export's dates and addresses, the one other column is as likely its channel or language.
    if len(found) == 1 and (named or len(left) == 1):
        return found[0]
    if len(found) > 1 and (flags := _indicator_columns(table, options, texts)):
        raise InputError(
            f"{table.name}: the columns {listing(flags)} hold 0 or 1. If each is a label, name each with "
            f"{_FLAG}, and add --multi-label if a text can have several. Or name the one column of labels."
        )
    raise _doubt(table, found, texts)


def is_flag_object(value: Any) -> bool:
    """Such as `{"billing": 1, "login": 0}`, as spaCy writes labels."""
    plain = isinstance(value, dict) and {"id", "label", "name"}.isdisjoint(value)
    return plain and None not in map(as_flag, value.values())


def path_hint(cells: Iterable[tuple[str, Any]]) -> str:
    """Offers the paths from these columns and values to labels. They go through every item of a list."""
    found = (
        each for column, value in cells for each in leaves(parsed(value), column, "*") if each[0] != column
    )
    paths = list(islice(found, MAX_PATHS))
    offered = [
        path for path, _ in paths if _is_named(last_key(path)) or last_key(path) in ("choices", "name")
    ]
    if not offered and not any(isinstance(leaf, float | bool) or leaf == 0 for _, leaf in paths):  # Scores.
        offered = [path for path, leaf in paths if isinstance(leaf, str | list)]
    return f" Give {_FLAG} a path, such as {listing([*dict.fromkeys(offered)][:3])}." if offered else ""


def _doubt(table: Table, found: Sequence[str], texts: Sequence[str]) -> InputError:
    refuse_unreadable(table)
    free = [column for column in own_columns(table) if column not in texts]
    hint = path_hint((column, row.values.get(column)) for row in table.head for column in free)
    if found and (not hint or any(map(_is_named, found))):
        cause = f"the label could be in {'any of ' * (len(found) > 1)}{listing(found)}."
        fix = f" If it is, name the column with {_FLAG}."
    else:
        cause = "no column looks like labels."
        fix = hint or " Call the column of labels 'label', or add one."
    return InputError(
        f"{table.name}: {cause} Its columns are {listing(table.columns)}.{fix} Texts without labels go to "
        "--unlabelled, beside a list of --labels."
    )


def _is_named(column: str) -> bool:
    return name_key(column) in names.LABEL_NAMES | names.PLURAL_LABEL_NAMES


def _could_be_labels(table: Table, column: str) -> bool:
    """Labels are short, they repeat, and they are no dates, ids, addresses or amounts."""
    values = head_values(table, column)
    if not values or any(map(is_flag_object, map(parsed, values))):
        return bool(values)
    words = name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column)).split() or [""]
    nested = any(path != column for value in values for path, _ in leaves(parsed(value), column))
    if nested or words[-1] in names.FACT_NAMES | names.ID_NAMES:
        return False
    texts = [str(value).strip()[:200] for value in values]
    counted = len(texts) > 3 and all(re.search(r"\d", text) for text in texts)
    unique = (counted or len(texts) > 20) and len(set(texts)) > 0.9 * len(texts)
    facts = sum(bool(_FACT.search(text)) for text in texts)
    return not (unique or facts >= len(texts) / 2 or holds_prose(values))


def _holds_flags(table: Table, column: str) -> bool:
    flags = [as_flag(value) is not None for value in head_values(table, column)]
    return sum(flags) >= len(flags) / 2 and not (names.is_unnamed(column) and not flags)


def _indicator_columns(table: Table, options: TableOptions, texts: Sequence[str]) -> list[str]:
    """Those that mostly hold 0 or 1, where there are several and no other column is named as the labels'."""
    free = [column for column in own_columns(table) if column not in texts and not is_id(column)]
    found = [column for column in free if not names.is_reviewed(column) and _holds_flags(table, column)]
    fitted = name_key(options.fitted_label_column or "")
    if any(_is_named(column) or name_key(column) == fitted for column in free if column not in found):
        return []
    return found if sum(bool(head_values(table, column)) for column in found) > 1 else []
