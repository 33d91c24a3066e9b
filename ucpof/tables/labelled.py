"""Reads a whole table of texts, with or without labels. A bad row is an error here, never skipped."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal

from ucpof.data.labels import MAX_LABELS, Label, check_label, label_key
from ucpof.errors import InputError
from ucpof.tables.columns import find_label_column, find_text_columns, row_text
from ucpof.tables.names import CORRECT_LABEL, LABEL_NAMES, name_key
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.reading import open_table
from ucpof.tables.source import StrPath
from ucpof.tables.table import is_blank

MAX_NOTICES = 10


@dataclass(frozen=True)
class Labelled:
    """Texts, their labels, and where each stood, such as `train.csv, line 7`."""

    texts: list[str]
    labels: list[Label]
    locations: list[str]


def read_texts(path: StrPath, options: TableOptions, notify: Notify) -> list[str]:
    with open_table(path, options, notify) as table:
        table.require_rows()
        columns = find_text_columns(table, options, notify)
        return [row_text(row, columns) for row in table]


def read_labelled(
    path: StrPath, options: TableOptions, notify: Notify, known: Collection[Label] = ()
) -> Labelled:
    """In a review sheet the label is `correct_label`, and rows that nobody has filled in are left out.

    A column that is only guessed to hold the labels must have one of the `known` ones, if any are.
    """
    texts, labels, locations = [], [], []
    keys = set()
    unreviewed = 0
    with open_table(path, options, notify) as table:
        table.require_rows()
        text_columns = find_text_columns(table, options, notify)
        column = find_label_column(table, options, text_columns, notify)
        reviewed = name_key(column) == name_key(CORRECT_LABEL)
        for row in table:
            value = row.values.get(column)
            if reviewed and is_blank(value) and not row.problem:
                unreviewed += 1
                continue
            texts.append(row_text(row, text_columns))
            labels.append(check_label(str(value) if isinstance(value, Decimal) else value, row.location))
            locations.append(row.location)
            keys.add(label_key(labels[-1]))
            if len(keys) > MAX_LABELS:
                raise InputError(
                    f"{row.location}: the column {column!r} has more labels than the limit of "
                    f"{MAX_LABELS:,}. Name the right column with --label-column."
                )
    if not texts:
        raise InputError(f"{table.name}: the column {column!r} is empty in every row. Fill it in first.")
    guessed = not options.label_column and name_key(column) not in LABEL_NAMES
    if guessed and known and keys.isdisjoint(map(label_key, known)):
        raise InputError(
            f"{table.name}: the column {column!r} has none of the classifier's labels. If it does hold new "
            "ones, name it with --label-column."
        )
    if unreviewed:
        notify(f"{table.name}: {column!r} is empty in {unreviewed:,} of the rows, which are left out.")
    return Labelled(texts, _merged(labels, locations, notify), locations)


def _merged(labels: Sequence[Label], locations: Sequence[str], notify: Notify) -> list[Label]:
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
