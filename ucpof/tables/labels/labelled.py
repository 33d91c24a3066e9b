"""Reads a whole table of labelled texts. A bad row is an error here, never skipped."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal

from ucpof.data.labels import MAX_LABELS, Label, check_label, fits_no_label, label_key
from ucpof.data.texts import LabelledRow
from ucpof.errors import InputError
from ucpof.tables.detect.columns import (
    describe,
    find_column,
    find_label_column,
    find_text_columns,
    path_hint,
    row_text,
)
from ucpof.tables.labels.random_slice import RandomRow, SliceReader
from ucpof.tables.names import LABEL_NAMES, is_reviewed, name_key
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.reading import open_table
from ucpof.tables.source import StrPath
from ucpof.tables.table import Row, Table, excerpt, is_blank, listing

MAX_NOTICES = 10
MAX_LABELS_SHOWN = 10


@dataclass(frozen=True)
class Labelled:
    """The rows of a labelled table, and the columns that their texts and labels were in.

    `drawn` is the random slice of a review sheet, with the rows that have no label.
    """

    rows: list[LabelledRow]
    text_columns: tuple[str, ...]
    label_column: str
    drawn: Sequence[RandomRow] = ()


def read_labelled(
    path: StrPath, options: TableOptions, notify: Notify, known: Collection[Label] = ()
) -> Labelled:
    """In a review sheet the label is `correct_label`, and rows that nobody has filled in are left out.

    A column that is only guessed to hold the labels must have one of the `known` ones, if any are.
    """
    texts, labels, locations = [], [], []
    keys, known_keys = set(), set(map(label_key, known))
    unreviewed, drawn = 0, list[RandomRow]()
    with open_table(path, options, notify) as table:
        table.require_rows()
        text_columns = find_text_columns(table, options, notify)
        column = find_label_column(table, options, text_columns, notify)
        class_names = class_names_of(table, column, known_keys)
        random_slice = SliceReader(table) if is_reviewed(column) else None
        for row in table:
            if random_slice and is_blank(row.get(column)) and not row.problem:
                unreviewed += 1
                drawn += random_slice.read(row, None)
                continue
            texts.append(row_text(row, text_columns, options.form))
            labels.append(row_label(row, column, class_names))
            locations.append(row.location)
            if random_slice:
                drawn += random_slice.read(row, LabelledRow(texts[-1], labels[-1], row.location))
            keys.add(label_key(labels[-1]))
            if len(keys) > MAX_LABELS:
                raise InputError(
                    f"{row.location}: the column {column!r} has more labels than the limit of "
                    f"{MAX_LABELS:,}. Name the right column with --label-column."
                )
    if not texts:
        raise InputError(f"{table.name}: the column {column!r} is empty in every row. Fill it in first.")
    check_guess(table, options, column, keys, known_keys)
    if unreviewed:
        notify(f"{table.name}: {column!r} is empty in {unreviewed:,} of the rows, which are left out.")
    labels = merge_spellings(labels, locations, notify)
    _notice_joined_labels(labels, locations, keys | known_keys, notify)
    notify(describe(table, len(texts), text_columns, texts[0]))
    notify(describe_labels(labels, [column]))
    return Labelled(list(map(LabelledRow, texts, labels, locations)), text_columns, column, drawn)


def describe_labels(labels: Sequence[Label], columns: Sequence[str]) -> str:
    counts = Counter(labels)
    shown = [f"{excerpt(label)} ({count:,})" for label, count in counts.most_common(MAX_LABELS_SHOWN)]
    more = f" and {len(counts) - len(shown):,} more" if len(counts) > len(shown) else ""
    return f"Labels in {listing(columns)}: {', '.join(shown) or 'none'}{more}."


def row_label(row: Row, column: str, class_names: Sequence[str] = ()) -> Label:
    value = row.get(column)
    if hint := path_hint(value, column, "--label-column"):
        raise InputError(f"{row.location}: the column {excerpt(column)} holds more than a label.{hint}")
    if value == []:
        raise InputError(
            f"{row.location}: the label is missing ([]). Give it one, or fit with --multi-label if a text "
            "can have several or none."
        )
    if isinstance(value, list) and len(value) == 1:  # Annotation tools write a list even for one label.
        value = value[0]
    if class_names and type(value) is int:
        value = class_names[value] if 0 <= value < len(class_names) else None  # Test splits have -1.
    return check_label(str(value) if isinstance(value, Decimal) else value, row.location)


def class_names_of(table: Table, column: str, known: set[str]) -> Sequence[str]:
    """Empty for a classifier that knows the classes by their numbers."""
    names = table.class_names.get(column, ())
    by_number = known.isdisjoint(map(label_key, names)) and not known.isdisjoint(map(str, range(len(names))))
    return () if by_number else names


def check_guess(table: Table, options: TableOptions, column: str, found: set[str], known: set[str]) -> None:
    """Both sets hold labels' keys."""
    strange = found and known and found.isdisjoint(known) and not any(map(fits_no_label, found))
    if strange and column and _is_guess(table, options, column):
        raise InputError(
            f"{table.name}: the column {column!r} has none of the classifier's labels. If it does hold new "
            "ones, name it with --label-column."
        )


def _is_guess(table: Table, options: TableOptions, column: str) -> bool:
    """Once `fit` was told that the labels are elsewhere, a column called `label` may hold anything."""
    fitted = options.fitted_label_column
    if options.label_column or is_reviewed(column) or (fitted and find_column(table, fitted) == column):
        return False
    return name_key(column) not in LABEL_NAMES or (bool(fitted) and len(table.columns) > 2)


def _notice_joined_labels(
    labels: Sequence[Label], locations: Sequence[str], keys: set[str], notify: Notify
) -> None:
    """Such as `billing#shipping` or `['billing', 'shipping']`, whose parts are labels themselves."""

    def is_joined(label: str) -> bool:
        parts = re.split(r"[#|;,/+&\[]", re.sub(r"""[\]{}'"]""", "", label))
        found = [label_key(part) in keys for part in parts if part.strip()]
        enough = 0 if label.startswith(("['", '["')) else 1 if re.search("[#|;]", label) else 2
        return len(found) > 1 and sum(found) >= enough

    joined = {label for label in set(labels) if is_joined(str(label))}
    if rows := [at for at, label in enumerate(labels) if label in joined]:
        notify(
            f"{locations[rows[0]]}: {excerpt(labels[rows[0]])} looks like several labels, but counts as one "
            f"of its own. Rows like that: {len(rows):,}. If a text can have several, fit with --multi-label."
        )


def merge_spellings(labels: Sequence[Label], locations: Sequence[str], notify: Notify) -> list[Label]:
    """Each label in its commonest spelling, without stray spaces. `2` is preferred to `2.0`."""
    # The type is part of a spelling because 1, 1.0 and True are one key to a dict.
    spellings = [(type(label), label) for label in labels]
    counts = Counter(spellings)
    first_seen = dict(zip(reversed(spellings), reversed(locations), strict=True))
    groups: dict[str, list[tuple[type, Label]]] = {}
    for spelling in counts:
        groups.setdefault(label_key(spelling[1]), []).append(spelling)

    chosen, notices = {}, []
    lookalikes: dict[str, Label] = {}
    for key, group in groups.items():
        best = max(group, key=lambda one: (not re.search(r"\.0+\s*$", str(one[1])), counts[one]))
        label = unicodedata.normalize("NFC", best[1]).strip() if isinstance(best[1], str) else best[1]
        for spelling in group:
            chosen[spelling] = label
            if spelling != (type(label), label):
                notices.append(f"{first_seen[spelling]}: the label {spelling[1]!r} is read as {label!r}.")
        bare = re.sub(r"[\s_\-]+", " ", unicodedata.normalize("NFKC", key)).rstrip(".,;:!")
        if (other := lookalikes.setdefault(bare, label)) is not label:
            notices.append(
                f"{first_seen[best]}: {label!r} and {other!r} stay two labels. If they are one, respell it."
            )
    for notice in notices[:MAX_NOTICES]:
        notify(notice)
    if len(notices) > MAX_NOTICES:
        notify(f"The same goes for {len(notices) - MAX_NOTICES:,} more spellings.")
    return [chosen[spelling] for spelling in spellings]
