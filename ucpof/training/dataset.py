"""What a fit is given."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ucpof.config import Config
from ucpof.data.label_sets import indicator_labels
from ucpof.data.labels import Label, LabelSpec
from ucpof.data.texts import LabelledRow, check_collection, check_texts, excerpt
from ucpof.errors import InputError
from ucpof.tables import Labelled
from ucpof.tables.by_task import given_rows
from ucpof.tasks import SINGLE_LABEL, Task
from ucpof.training.data import History, OtherTexts
from ucpof.training.sample import Sample


@dataclass(frozen=True)
class Dataset:
    """`declared` are the labels that the user listed. Without `validation`, a refit measures on its own."""

    rows: Sequence[LabelledRow]
    validation: Sample = field(default_factory=Sample)
    declared: Sequence[Label | LabelSpec] = ()
    task: Task = SINGLE_LABEL
    history: History = field(default_factory=History)
    other_texts: OtherTexts = field(default_factory=OtherTexts)

    @classmethod
    def of(
        cls,
        task: Task,
        examples: Sequence[Iterable[Any]] | Labelled,
        validation: Sequence[Iterable[Any]] | Labelled | None = None,
        label_set: Iterable[Label | LabelSpec] = (),
        unlabelled: Iterable[Any] = (),
        hold_out: float | None = None,
        seed: int = 0,
    ) -> Self:
        """Checks the arguments of `Classifier.fit`."""
        declared = list(check_collection(label_set, "label_set"))
        if not (task.has_one_answer or isinstance(examples, Labelled)):
            texts, labels = examples
            labels = labels if hasattr(labels, "shape") else list(check_collection(labels, "labels"))
            examples, declared = (texts, labels), declared or list(indicator_labels(labels, "labels"))
        known = [each.label if isinstance(each, LabelSpec) else each for each in declared]
        rows = given_rows(task, examples, "", known)
        held_out = Sample.of(given_rows(task, validation, "validation ", known), validation)
        if hold_out is not None:
            if validation is not None:
                raise InputError("Give either validation rows or a share to hold out, not both.")
            held_out = Sample.of(rows, examples).split(hold_out, seed)
            taken = set(map(id, held_out.rows))
            rows = [row for row in rows if id(row) not in taken]
        pool = check_texts(unlabelled, "unlabelled", task.form)
        return cls(rows, held_out, declared, task, other_texts=OtherTexts(tuple(pool)))

    def visible(self, config: Config) -> Self:
        """For a refit that turns `text.html` on, since the kept texts were read without it."""
        if not config.text.html:
            return self
        read, others = config.text.form().read, self.other_texts

        def rows(some: Sequence[LabelledRow]) -> list[LabelledRow]:
            return [row._replace(text=read(row.text, f"{row.location}, {excerpt(row.text)}")) for row in some]

        def texts(some: Sequence[str]) -> tuple[str, ...]:
            return tuple(read(text, excerpt(text)) for text in some)

        others = replace(
            others,
            unlabelled=texts(others.unlabelled),
            spare=texts(others.spare),
            taught=tuple(replace(each, text=read(each.text, excerpt(each.text))) for each in others.taught),
            out_of_scope=texts(others.out_of_scope),
            sampled=tuple(replace(each, text=read(each.text, excerpt(each.text))) for each in others.sampled),
        )
        validation = replace(self.validation, rows=rows(self.validation.rows))
        return replace(self, rows=rows(self.rows), validation=validation, other_texts=others)
