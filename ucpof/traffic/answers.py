"""Reads a job's output or the service's log."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from ucpof.data.labels import NO_LABEL, LabelFinder
from ucpof.data.texts import check_text
from ucpof.errors import InputError
from ucpof.tables import Row, Table, TableOptions, answer_prefix, find_text_columns, row_text
from ucpof.tables.dates import DateOrder, day_part, find_date_column, read_days
from ucpof.tables.detect.columns import describe
from ucpof.tables.labels.label_cells import split_cells
from ucpof.tables.names import PREDICTED_LABEL, PREDICTED_LABELS, as_flag, retyped_answers
from ucpof.tables.options import Notify, ignore
from ucpof.tables.schema import as_text
from ucpof.tables.table import excerpt, is_blank


@dataclass(slots=True)
class Answer:
    """`abstention` is the reason, or empty where the answer was accepted."""

    text: str
    labels: tuple[str, ...]
    group: str
    abstention: str
    day: date | None = None


def read_answers(
    table: Table,
    options: TableOptions,
    date_column: str | None,
    date_order: DateOrder | None,
    finder: LabelFinder,
    notify: Notify,
) -> tuple[list[Answer], int]:
    """The answers, with the labels as `finder` has them now, and how many rows have none."""
    table.require_rows()
    table.rename(retyped_answers(table.columns))
    if (prefix := answer_prefix(table.columns)) is None:
        raise InputError(
            f"{table.name} has no column {PREDICTED_LABEL}. Give a file of a classifier's answers, or the "
            "service's log."
        )
    texts, dates = find_text_columns(table, options, notify), find_date_column(table, date_column)
    answers, days, places, failed, problem = list[Answer](), list[str](), dict[str, str](), 0, ""
    for row in table:
        try:
            text = check_text(row_text(row, texts, options.form), row.location)
            if is_blank(row.values.get(prefix + PREDICTED_LABEL)):
                raise InputError(f"{row.location}: there is no answer.")
        except InputError as error:
            failed, problem = failed + 1, problem or str(error)
            continue
        labels = tuple(as_text(finder.spelt(each)) for each in _labels(row, prefix)) or (NO_LABEL,)
        # A column called `group` is the user's own, unless its confidence is there too.
        group = as_text(row.values.get(f"{prefix}group")) if f"{prefix}group_confidence" in row.values else ""
        answers.append(Answer(text, labels, group, _abstention(row, prefix)))
        days.append("" if not dates or is_blank(cell := row.get(dates)) else day_part(cell) or str(cell))
        places.setdefault(days[-1], row.location)
    if not answers:
        raise InputError(f"No row has a text and an answer. {problem}")
    notify(describe(table, len(answers) + failed, texts, answers[0].text))
    if failed:
        notify(f"Rows without a text or an answer are left out, {failed:,} in all. {problem}")
    places.pop("", None)
    if read := read_days(places, date_order):
        notify(
            f"The dates are in {excerpt(dates)}, and run from {min(read.values())} to {max(read.values())}."
        )
    else:
        notify("No dates were found, so there are no weeks to compare. Name their column with --date-column.")
    for answer, day in zip(answers, days, strict=True):
        answer.day = read.get(day)
    return answers, failed


def _labels(row: Row, prefix: str) -> list[Any]:
    if (column := prefix + PREDICTED_LABELS) not in row.values:
        return [as_text(row.values[prefix + PREDICTED_LABEL])]
    return split_cells([row.values[column]], [row.location], ";", (), ignore)[0]


def _abstention(row: Row, prefix: str) -> str:
    """An earlier release gave no reason."""
    if (abstained := as_flag(value := row.values.get(f"{prefix}abstained"))) is None:
        raise InputError(f"{row.location}: abstained is {excerpt(value, 40)}, and must be true or false.")
    return (as_text(row.values.get(f"{prefix}abstention_reason")) or "abstained") * abstained
