"""Each text gets any number of the classifier's labels, or none. The model is asked about one at a time."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ucpof.data.examples import Example, merge
from ucpof.data.label_sets import check_label_sets
from ucpof.data.labels import NO_LABEL, Label, LabelFinder, LabelSpec, Target, label_set, members
from ucpof.data.texts import LabelledRow, check_text, check_texts
from ucpof.errors import InputError
from ucpof.model.head import MultiLabelHead
from ucpof.scoring.arrays import from_mask, to_mask
from ucpof.scoring.multi_label import MultiLabelEvidence
from ucpof.tables import ANSWER_COLUMNS, Labelled, TableOptions
from ucpof.tables.labels.multi_labelled import read_multi_labelled
from ucpof.tables.names import PREDICTED_LABELS
from ucpof.tables.options import Notify
from ucpof.tasks.single_label import SingleLabel, refuse_choices

logger = logging.getLogger(__name__)

YES_NO = ("yes", "no")


class MultiLabel(SingleLabel):
    name, has_one_answer = "multi_label", False
    evidence, prior_type = MultiLabelEvidence, MultiLabelHead
    question, answer_columns = "Text: {text}\nAnswer:", (PREDICTED_LABELS, *ANSWER_COLUMNS)

    def check_rows(
        self, columns: Sequence[Iterable[Any]], prefix: str = "", known: Sequence[Label] = ()
    ) -> list[LabelledRow]:
        if not isinstance(columns, tuple | list) or len(columns) != 2:
            raise InputError(f"{prefix}must be a pair: (texts, labels).")
        texts = check_texts(columns[0], f"{prefix}texts", self.form)
        sets = check_label_sets(columns[1], f"{prefix}labels", known)
        if len(texts) != len(sets):
            raise InputError(
                f"There are {len(texts)} {prefix}texts and {len(sets)} lists of labels. Each text needs one."
            )
        return [LabelledRow(text, sets[at], f"{prefix}labels[{at}]") for at, text in enumerate(texts)]

    def read_rows(
        self, path: str, options: TableOptions, notify: Notify, known: Sequence[Label] = ()
    ) -> Labelled:
        refuse_choices(options)
        table = read_multi_labelled(path, replace(options, form=self.form), notify, known)
        return replace(
            table, rows=[row._replace(text=check_text(row.text, row.location)) for row in table.rows]
        )

    def check_supports(self, what: str) -> None:
        if what == "audited":
            raise InputError(
                "A multi-label classifier cannot be audited. Both audits compare one answer with others."
            )

    def collapse(
        self, rows: Sequence[LabelledRow], labels: Sequence[LabelSpec]
    ) -> tuple[list[Example], list[str]]:
        return merge(rows, labels)

    def positions(self, code: int) -> tuple[int, ...]:
        return from_mask(code)

    def code(self, positions: Iterable[int]) -> int:
        return to_mask(positions)

    def target(self, labels: Sequence[Label], code: int) -> Target:
        return NO_LABEL if code < 0 else label_set(labels[at] for at in from_mask(code))

    def ask(self, text: str, label: LabelSpec) -> str:
        """A description that is a question is asked as it is."""
        about = f"{label.name} ({label.description.rstrip('.')})" if label.description else label.name
        question = label.description if label.description.endswith("?") else f"Is it about {about}?"
        return f"{text}\nYes or no: {question}"

    def shot(self, text: str, code: int, labels: Sequence[LabelSpec], turn: int) -> tuple[str, str]:
        """They take turns to show a label that applies and one that does not."""
        own = from_mask(code)
        others = [at for at in range(len(labels)) if at not in own]
        applies = bool(own) and not (turn % 2 and others)
        return self.ask(text, labels[own[0] if applies else others[turn % len(others)]]), YES_NO[not applies]

    def targets(self, labels: Sequence[LabelSpec], rows: Sequence[LabelledRow]) -> list[Target]:
        finder = LabelFinder(labels)
        given = [(label, row.location) for row in rows for label in members(row.label)]
        if unknown := [(label, location) for label, location in given if finder.find(label) is None]:
            first = f"{unknown[0][1]} has {unknown[0][0]!r}. {finder.hint(unknown[0][0])}"
            if len(unknown) == len(given):
                raise InputError(f"No row has one of the classifier's labels: {first}")
            logger.warning(
                "Labels that the classifier lacks count as missed (%d in all): %s", len(unknown), first
            )
        return [finder.spelt(row.label) for row in rows]

    def arrow_types(self, arrow: Any, labels: Sequence[Label], label_type: Any) -> dict[str, Any]:
        """Labels of several types, and the neighbors, are JSON text."""
        mixed = label_type == arrow.string() and not all(isinstance(label, str) for label in labels)
        own = {
            PREDICTED_LABELS: label_type if mixed else arrow.list_(label_type),
            "neighbors": arrow.string(),
        }
        return super().arrow_types(arrow, labels, label_type) | own

    def describe(self, labels: int, examples: int) -> str:
        return f"{super().describe(labels, examples)}, multi-label"
