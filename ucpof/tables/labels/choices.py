"""Tables whose rows are questions with their own choices."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from ucpof.data.choices import with_answers
from ucpof.data.labels import Label, check_label
from ucpof.data.texts import LabelledRow, check_text
from ucpof.errors import InputError
from ucpof.tables.detect.columns import (
    asked_column,
    describe,
    find_column,
    find_text_columns,
    row_text,
)
from ucpof.tables.detect.label_columns import find_label_column, path_hint
from ucpof.tables.labels.labelled import Labelled
from ucpof.tables.names import CHOICES_NAMES, CORRECT_LABEL, TEXT_NAMES, name_key
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.reading import open_table
from ucpof.tables.source import StrPath
from ucpof.tables.table import Row, Table, excerpt, is_blank, listing

_TEXTS = TEXT_NAMES | {"passage", "context", "article"}
_ANSWER = ("answer", "answer key", "answerkey")


@dataclass(frozen=True)
class QuestionColumns:
    texts: tuple[str, ...]
    choices: tuple[str, ...]


def find_question_columns(table: Table, options: TableOptions, notify: Notify) -> QuestionColumns:
    choices = tuple(asked_column(table, name, "--choices-column") for name in options.choices_columns)
    if not (choices := choices or _named(table, CHOICES_NAMES)):
        raise InputError(
            f"{table.name}: no column looks like the choices. Its columns are {listing(table.columns)}. "
            "Name it with --choices-column, and repeat the flag where each choice has a column."
        )
    texts = tuple(column for column in table.columns if name_key(column) in _TEXTS and column not in choices)
    if fitted := options.fitted_text_column and find_column(table, options.fitted_text_column):
        texts = (fitted,)
    if not options.text_columns and len(texts) > 1:
        raise InputError(
            f"{table.name}: the question could be in any of {listing(texts)}. Name it with --text-column, "
            "and repeat the flag to put a passage before it."
        )
    options = replace(options, text_columns=options.text_columns or texts)
    texts = find_text_columns(table, options, notify)
    if both := set(texts) & set(choices):
        raise InputError(f"{table.name}: the column {excerpt(min(both))} cannot be both text and choices.")
    return QuestionColumns(texts, choices)


def row_choices(row: Row, columns: Sequence[str]) -> list[Any]:
    """One column with a list, as JSON in CSV and xlsx; or a column a choice, the last ones maybe empty."""
    values = [row.get(column) for column in columns]
    if len(values) > 1:
        while values and is_blank(values[-1]):
            values.pop()
        return values
    try:
        listed = json.loads(values[0]) if isinstance(values[0], str) else values[0]
    except (ValueError, RecursionError):
        listed = None
    if not isinstance(listed, list):
        raise InputError(
            f"{row.location}: the column {excerpt(columns[0])} must hold a list of choices, such as "
            '["red", "green"]. For one column a choice, repeat --choices-column.'
        )
    return listed


def read_questions(path: StrPath, options: TableOptions, notify: Notify) -> Labelled:
    """A bad row is an error here, never skipped. In a review sheet, only the corrected rows count."""
    with open_table(path, options, notify) as table:
        table.require_rows()
        columns = find_question_columns(table, options, notify)
        corrected = _named(table, [name_key(CORRECT_LABEL)])
        fitted = options.fitted_label_column and find_column(table, options.fitted_label_column)
        named = corrected or ((fitted,) if fitted else _named(table, _ANSWER))
        if named and not options.label_column:
            options = replace(options, label_column=named[0])
        answer = find_label_column(table, options, columns.texts + columns.choices, notify)
        rows = [
            LabelledRow(
                check_text(row_text(row, columns.texts, options.form), row.location),
                _answer(row, answer),
                row.location,
                tuple(row_choices(row, columns.choices)),
            )
            for row in table
            if row.problem or answer not in corrected or not is_blank(row.get(answer))
        ]
    if not rows:
        raise InputError(f"{table.name}: the column {answer!r} is empty in every row. Fill it in first.")
    notify(describe(table, len(rows), columns.texts, rows[0].text))
    notify(f"The choices are in {listing(columns.choices)}, and the answer is in {excerpt(answer)}.")
    return Labelled(with_answers(rows), columns.texts, answer)


def _answer(row: Row, column: str) -> Label:
    value = row.get(column)
    if isinstance(value, dict | list) and (hint := path_hint([(column, value)])):
        raise InputError(f"{row.location}: the column {excerpt(column)} holds more than an answer.{hint}")
    if isinstance(value, list) and len(value) == 1:  # Annotation tools write a list even for one.
        value = value[0]
    return check_label(str(value) if isinstance(value, Decimal) else value, row.location)


def _named(table: Table, keys: Sequence[str]) -> tuple[str, ...]:
    """The column with one of these names, if there is exactly one."""
    found = tuple(column for column in table.columns if name_key(column) in keys)
    return found if len(found) == 1 else ()
