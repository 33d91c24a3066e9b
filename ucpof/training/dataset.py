"""What a fit is given."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ucpof.config import Config
from ucpof.data.label_sets import indicator_labels
from ucpof.data.labels import Label, LabelSpec
from ucpof.data.texts import LabelledRow, check_collection, check_texts, excerpt
from ucpof.tasks import SINGLE_LABEL, Task, choose_task
from ucpof.training.fitted import History, OtherTexts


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
        config: Config | None = None,
        multi_label: bool = False,
    ) -> Self:
        """Checks the arguments of `Classifier.fit`."""
        task = choose_task(multi_label, choices is not None).under(config or Config())
        declared = list(check_collection(label_set, "label_set"))
        if multi_label:
            labels = labels if hasattr(labels, "shape") else list(check_collection(labels, "labels"))
            declared = declared or list(indicator_labels(labels, "labels"))
        known = [each.label if isinstance(each, LabelSpec) else each for each in declared]
        rows = task.check_rows([texts, labels] if choices is None else [texts, labels, choices], "", known)
        held_out = [] if validation is None else task.check_rows(validation, "validation ", known)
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
            out_of_scope=texts(others.out_of_scope),
            sampled=tuple(replace(each, text=read(each.text, excerpt(each.text))) for each in others.sampled),
        )
        return replace(self, rows=rows(self.rows), validation=rows(self.validation), other_texts=others)
