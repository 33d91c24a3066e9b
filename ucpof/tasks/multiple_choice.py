"""Each text brings its own choices. The prompt shows none of them, and their own words are scored."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ucpof.data.choices import check_choices, check_questions
from ucpof.data.labels import Label, LabelSpec, Target
from ucpof.data.measurements import FirstPass
from ucpof.data.texts import Item, LabelledRow, check_text
from ucpof.errors import InputError
from ucpof.model.head import Head, uniform_head
from ucpof.tables import Labelled, Row, Table, TableOptions, row_text
from ucpof.tables.labels.choices import find_question_columns, read_questions, row_choices
from ucpof.tables.options import Notify
from ucpof.tasks.base import InputColumns, Task


class MultipleChoice(Task):
    name, shares_labels, canary = "multiple_choice", False, Item("Hello.", ("yes", "no"))
    question = "Question: {text}\nAnswer:"

    def check_item(self, text: object, choices: Any, index: str = "") -> Item:
        if choices is None:
            flag = "" if index else " On the command line, give each with --choice."
            raise InputError(f"This is a multiple-choice classifier, and choices{index} is missing.{flag}")
        checked = check_text(text, f"texts{index}" if index else "text", self.form)
        return Item(checked, check_choices(choices, f"choices{index}"))

    def check_rows(
        self, columns: Sequence[Iterable[Any]], prefix: str = "", known: Sequence[Label] = ()
    ) -> list[LabelledRow]:
        if not isinstance(columns, tuple | list) or len(columns) != 3:
            raise InputError(f"{prefix}must be three lists: (texts, labels, choices).")
        return check_questions(columns[0], columns[1], columns[2], prefix, self.form)

    def read_rows(
        self, path: str, options: TableOptions, notify: Notify, known: Sequence[Label] = ()
    ) -> Labelled:
        return read_questions(path, replace(options, form=self.form), notify)

    def find_columns(self, table: Table, options: TableOptions, notify: Notify) -> InputColumns:
        found = find_question_columns(table, options, notify)
        return InputColumns(found.texts, found.choices)

    def read_item(self, row: Row, columns: InputColumns) -> Item:
        text = check_text(row_text(row, columns.texts, self.form), row.location)
        return Item(text, check_choices(row_choices(row, columns.choices), row.location))

    def check_supports(self, what: str) -> None:
        raise InputError(
            f"A multiple-choice classifier cannot be {what}. To change it or to get new traces, fit it "
            "again, with a validation file if you like."
        )

    def candidates(self, labels: Sequence[Label], choices: Sequence[Label]) -> Sequence[Label]:
        return choices

    def prior(self, fitted: Head, item: Item) -> Head:
        return uniform_head(len(item.choices))

    def scores_end(self, first: FirstPass, fitted: bool) -> bool:
        """A row has measured its end tokens only if its own choices need them."""
        return bool(first.logprobs.ends)

    def targets(self, labels: Sequence[LabelSpec], rows: Sequence[LabelledRow]) -> list[Target]:
        return [row.label for row in rows]

    def arrow_types(self, arrow: Any, labels: Sequence[Label], label_type: Any) -> dict[str, Any]:
        """No two rows share their choices, so the probabilities are JSON text."""
        return dict.fromkeys(("predicted_label", "first_label", "probabilities"), arrow.string())

    def describe(self, labels: int, examples: int) -> str:
        return "multiple choice"
