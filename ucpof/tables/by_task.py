"""Reads a table's rows as each kind of task needs them, and names the columns that its answers fill."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ucpof.data.choices import check_choices
from ucpof.data.labels import Label
from ucpof.data.texts import Item, LabelledRow, check_text
from ucpof.errors import InputError
from ucpof.tables import Labelled
from ucpof.tables.detect.columns import find_text_columns, row_text
from ucpof.tables.labels.choices import find_question_columns, read_questions, row_choices
from ucpof.tables.labels.labelled import read_labelled
from ucpof.tables.labels.multi_labelled import read_multi_labelled
from ucpof.tables.names import ANSWER_COLUMNS, PREDICTED_LABELS
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.table import Row, Table
from ucpof.tasks import Task


class InputColumns(NamedTuple):
    texts: tuple[str, ...]
    choices: tuple[str, ...] = ()


def read_rows(
    task: Task, path: str, options: TableOptions, notify: Notify, known: Sequence[Label] = ()
) -> Labelled:
    """Texts with their labels. `known` are the labels that the classifier has."""
    options = replace(options, form=task.form)
    if not task.shares_labels:
        return read_questions(path, options, notify)
    _refuse_choices(options)
    if task.has_one_answer and options.label_separator is not None:
        raise InputError("--label-separator is for a classifier that is fitted with --multi-label.")
    table = (read_labelled if task.has_one_answer else read_multi_labelled)(path, options, notify, known)
    return replace(table, rows=[row._replace(text=check_text(row.text, row.location)) for row in table.rows])


def given_rows(
    task: Task,
    given: Sequence[Iterable[Any]] | Labelled | None,
    prefix: str = "",
    known: Sequence[Label] = (),
) -> list[LabelledRow]:
    """What the API takes as labelled texts: a table that was read, or lists of texts, labels and choices."""
    if given is None:
        return []
    return given.rows if isinstance(given, Labelled) else task.check_rows(given, prefix, known)


def find_columns(task: Task, table: Table, options: TableOptions, notify: Notify) -> InputColumns:
    if not task.shares_labels:
        found = find_question_columns(table, options, notify)
        return InputColumns(found.texts, found.choices)
    _refuse_choices(options)
    return InputColumns(find_text_columns(table, options, notify))


def read_item(task: Task, row: Row, columns: InputColumns) -> Item:
    text = check_text(row_text(row, columns.texts, task.form), row.location)
    if task.shares_labels:
        return Item(text)
    return Item(text, check_choices(row_choices(row, columns.choices), row.location))


def answer_columns(task: Task) -> tuple[str, ...]:
    return ANSWER_COLUMNS if task.has_one_answer else (PREDICTED_LABELS, *ANSWER_COLUMNS)


def _refuse_choices(options: TableOptions) -> None:
    if options.choices_columns:
        raise InputError(
            "This classifier has its own labels. For multiple choice, fit one with --choices-column."
        )
