"""Each text gets one of the classifier's own labels."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ucpof.data.labels import Label, LabelFinder, LabelSpec, Target
from ucpof.data.measurements import FirstPass
from ucpof.data.texts import Item, LabelledRow, check_labelled, check_text
from ucpof.errors import InputError
from ucpof.model.head import Head
from ucpof.tables import Labelled, Row, Table, TableOptions, find_text_columns, read_labelled, row_text
from ucpof.tables.options import Notify
from ucpof.tasks.base import InputColumns, Task

logger = logging.getLogger(__name__)

_NO_CHOICES = "This classifier has its own labels. For multiple choice, fit one with"


class SingleLabel(Task):
    name, shares_labels, canary = "single_label", True, Item("Hello.")

    def check_item(self, text: object, choices: Any, index: str = "") -> Item:
        if choices is not None:
            raise InputError(f"{_NO_CHOICES} choices.")
        return Item(check_text(text, f"texts{index}" if index else "text", self.form))

    def check_rows(
        self, columns: Sequence[Iterable[Any]], prefix: str = "", known: Sequence[Label] = ()
    ) -> list[LabelledRow]:
        if not isinstance(columns, tuple | list) or len(columns) != 2:
            raise InputError(f"{prefix}must be a pair: (texts, labels).")
        return check_labelled(columns[0], columns[1], prefix, self.form)

    def read_rows(
        self, path: str, options: TableOptions, notify: Notify, known: Sequence[Label] = ()
    ) -> Labelled:
        refuse_choices(options)
        if options.label_separator is not None:
            raise InputError("--label-separator is for a classifier that is fitted with --multi-label.")
        table = read_labelled(path, replace(options, form=self.form), notify, known)
        return replace(
            table, rows=[row._replace(text=check_text(row.text, row.location)) for row in table.rows]
        )

    def find_columns(self, table: Table, options: TableOptions, notify: Notify) -> InputColumns:
        refuse_choices(options)
        return InputColumns(find_text_columns(table, options, notify))

    def read_item(self, row: Row, columns: InputColumns) -> Item:
        return Item(check_text(row_text(row, columns.texts, self.form), row.location))

    def candidates(self, labels: Sequence[Label], choices: Sequence[Label]) -> Sequence[Label]:
        return labels

    def prior(self, fitted: Head, item: Item) -> Head:
        return fitted

    def scores_end(self, first: FirstPass, fitted: bool) -> bool:
        return fitted

    def targets(self, labels: Sequence[LabelSpec], rows: Sequence[LabelledRow]) -> list[Target]:
        """In the classifier's spelling. A label that it lacks stays as given, and counts as wrong."""
        finder = LabelFinder(labels)
        if unknown := [row for row in rows if not finder.knows(row.label)]:
            first = f"{unknown[0].location} has {unknown[0].label!r}. {finder.hint(str(unknown[0].label))}"
            if len(unknown) == len(rows):
                raise InputError(f"No row has one of the classifier's labels: {first}")
            logger.warning("Rows with an unknown label count as wrong (%d in all): %s", len(unknown), first)
        return [finder.spelt(row.label) for row in rows]

    def arrow_types(self, arrow: Any, labels: Sequence[Label], label_type: Any) -> dict[str, Any]:
        probabilities = arrow.struct(dict.fromkeys(map(str, labels), arrow.float64()))
        return {"predicted_label": label_type, "first_label": label_type, "probabilities": probabilities}

    def describe(self, labels: int, examples: int) -> str:
        return f"{labels} labels on {examples:,} examples" if examples else f"{labels} labels zero-shot"


def refuse_choices(options: TableOptions) -> None:
    if options.choices_columns:
        raise InputError(f"{_NO_CHOICES} --choices-column.")
