"""What a fit is given."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ucpof.data.labels import Label, LabelSpec
from ucpof.data.texts import LabelledRow, check_collection, check_text
from ucpof.state.fitted import History, OtherTexts
from ucpof.tasks import MULTIPLE_CHOICE, SINGLE_LABEL, Task


@dataclass(frozen=True)
class Dataset:
    """`declared` are the labels that the user listed. A refit brings what it knows of the rows' past."""

    rows: Sequence[LabelledRow]
    validation: Sequence[LabelledRow] = ()
    declared: Sequence[Label | LabelSpec] = ()
    task: Task = SINGLE_LABEL
    history: History = field(default_factory=History)
    left_out: int = 0
    other_texts: OtherTexts = field(default_factory=OtherTexts)

    @classmethod
    def from_lists(
        cls,
        texts: Iterable[Any] = (),
        labels: Iterable[Any] = (),
        label_set: Iterable[Label | LabelSpec] = (),
        choices: Iterable[Any] | None = None,
        validation: Sequence[Iterable[Any]] | None = None,
        unlabelled: Iterable[Any] = (),
    ) -> Self:
        """Checks the arguments of `Classifier.fit`."""
        task = SINGLE_LABEL if choices is None else MULTIPLE_CHOICE
        rows = task.check_rows([texts, labels] if choices is None else [texts, labels, choices])
        held_out = [] if validation is None else task.check_rows(validation, "validation ")
        pool = (
            check_text(text, f"unlabelled[{at}]")
            for at, text in enumerate(check_collection(unlabelled, "unlabelled"))
        )
        declared = list(check_collection(label_set, "label_set"))
        return cls(rows, held_out, declared, task, other_texts=OtherTexts(tuple(pool)))
