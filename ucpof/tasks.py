"""The kinds of classification. A classifier has one `Task`, and the other packages ask it what differs."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from ucpof.data.choices import check_choices, check_questions
from ucpof.data.examples import Example, collapse, merge
from ucpof.data.label_sets import check_label_sets
from ucpof.data.labels import NO_LABEL, Label, LabelFinder, LabelSpec, Target, label_set, members
from ucpof.data.measurements import FirstPass
from ucpof.data.text_form import TextForm
from ucpof.data.texts import Item, LabelledRow, check_labelled, check_text, check_texts
from ucpof.errors import InputError
from ucpof.scoring.arrays import Ints, from_mask, to_mask
from ucpof.scoring.decision import OneLabel
from ucpof.scoring.multi_label import SeveralLabels

logger = logging.getLogger(__name__)

YES_NO = ("yes", "no")


@dataclass(frozen=True)
class Task(ABC):
    """Every text that a task checks comes back in its `form`."""

    form: TextForm = field(default_factory=TextForm, compare=False)
    name: ClassVar[str]
    # Whether all texts have the same candidates, so that fitting can measure their baseline once for all.
    shares_labels: ClassVar[bool]
    # What any working model can answer.
    easy_item: ClassVar[Item]
    # Whether a text has one label, and not a set of them.
    has_one_answer: ClassVar[bool] = True
    kind: ClassVar[type[OneLabel]] = OneLabel
    question: ClassVar[str] = "Text: {text}\nLabel:"

    def reading(self, form: TextForm) -> Self:
        return replace(self, form=form)

    @abstractmethod
    def check_item(self, text: object, choices: Any, index: str = "") -> Item:
        """One input of the Python API. `index` is like `[3]`, or empty for a lone text."""

    @abstractmethod
    def check_rows(
        self, columns: Sequence[Iterable[Any]], prefix: str = "", known: Sequence[Label] = ()
    ) -> list[LabelledRow]:
        """Inputs with their targets, from the Python API's lists: texts, labels and perhaps choices."""

    def needs_llm(self, has_unlabelled_texts: bool) -> bool:
        """Whether a fit can do nothing with its input without a language model."""
        return not self.shares_labels or (has_unlabelled_texts and not self.has_one_answer)

    def check_supports(self, what: str) -> None:  # noqa: B027
        """Raises where such a classifier cannot be `what`, such as "refitted"."""

    def collapse(
        self, rows: Sequence[LabelledRow], labels: Sequence[LabelSpec]
    ) -> tuple[list[Example], list[str]]:
        """The examples that these rows make, and notes."""
        return collapse(rows, labels)

    def positions(self, code: int) -> tuple[int, ...]:
        """The labels that the `label` of an example or a trace stands for."""
        return (code,) if code >= 0 else ()

    def code(self, positions: Iterable[int]) -> int:
        """The inverse of `positions`."""
        return next(iter(positions), -1)

    def target(self, labels: Sequence[Label], code: int) -> Target:
        return NO_LABEL if code < 0 else labels[code]

    def counts(self, examples: Iterable[Example], labels: int) -> Ints:
        """Each label's number of examples."""
        having = [at for example in examples for at in self.positions(example.label)]
        return np.bincount(np.array(having, np.int64), minlength=labels)

    def ask(self, text: str, label: LabelSpec) -> str:
        """What stands for a text in a prompt that scores `label`."""
        return text

    def shot(self, text: str, code: int, labels: Sequence[LabelSpec], turn: int) -> tuple[str, str]:
        """What a prompt shows of an example, and the answer after it."""
        return text, labels[code].name

    def candidates(self, labels: Sequence[Label], choices: Sequence[Label]) -> Sequence[Label]:
        """What a text with these choices can be answered with. Positions in a trace refer to this list."""
        return labels

    def scores_end(self, first: FirstPass, fitted: bool) -> bool:
        """Whether the token after a candidate counts in its score."""
        return fitted

    @abstractmethod
    def targets(self, labels: Sequence[LabelSpec], rows: Sequence[LabelledRow]) -> list[Target]:
        """What the metrics compare each row's answer with."""

    @abstractmethod
    def describe(self, labels: int, examples: int) -> str:
        """For the summary and the report."""


class SingleLabel(Task):
    """Each text gets one of the classifier's own labels."""

    name, shares_labels, easy_item = "single_label", True, Item("Hello.")

    def check_item(self, text: object, choices: Any, index: str = "") -> Item:
        if choices is not None:
            raise InputError("This classifier has its own labels. For multiple choice, fit one with choices.")
        return Item(check_text(text, f"texts{index}" if index else "text", self.form))

    def check_rows(
        self, columns: Sequence[Iterable[Any]], prefix: str = "", known: Sequence[Label] = ()
    ) -> list[LabelledRow]:
        if not isinstance(columns, tuple | list) or len(columns) != 2:
            raise InputError(f"{prefix}must be a pair: (texts, labels).")
        return check_labelled(columns[0], columns[1], prefix, self.form)

    def targets(self, labels: Sequence[LabelSpec], rows: Sequence[LabelledRow]) -> list[Target]:
        """In the classifier's spelling. A label that it lacks stays as given, and counts as wrong."""
        finder = LabelFinder(labels)
        if unknown := [row for row in rows if not finder.knows(row.label)]:
            first = f"{unknown[0].location} has {unknown[0].label!r}. {finder.hint(str(unknown[0].label))}"
            if len(unknown) == len(rows):
                raise InputError(f"No row has one of the classifier's labels: {first}")
            logger.warning("Rows with an unknown label count as wrong (%d in all): %s", len(unknown), first)
        return [finder.spelt(row.label) for row in rows]

    def describe(self, labels: int, examples: int) -> str:
        return f"{labels} labels on {examples:,} examples" if examples else f"{labels} labels zero-shot"


class MultiLabel(SingleLabel):
    """Each text gets any number of the labels, or none. The model is asked about one at a time."""

    name, has_one_answer = "multi_label", False
    kind, question = SeveralLabels, "Text: {text}\nAnswer:"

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

    def describe(self, labels: int, examples: int) -> str:
        return f"{super().describe(labels, examples)}, multi-label"


class MultipleChoice(Task):
    """Each text brings its own choices. The prompt shows none of them, and their own words are scored."""

    name, shares_labels, easy_item = "multiple_choice", False, Item("Hello.", ("yes", "no"))
    question = "Question: {text}\nAnswer:"

    def check_item(self, text: object, choices: Any, index: str = "") -> Item:
        if choices is None:
            raise InputError(f"This is a multiple-choice classifier, and choices{index} is missing.")
        checked = check_text(text, f"texts{index}" if index else "text", self.form)
        return Item(checked, check_choices(choices, f"choices{index}"))

    def check_rows(
        self, columns: Sequence[Iterable[Any]], prefix: str = "", known: Sequence[Label] = ()
    ) -> list[LabelledRow]:
        if not isinstance(columns, tuple | list) or len(columns) != 3:
            raise InputError(f"{prefix}must be three lists: (texts, labels, choices).")
        return check_questions(columns[0], columns[1], columns[2], prefix, self.form)

    def check_supports(self, what: str) -> None:
        raise InputError(
            f"A multiple-choice classifier cannot be {what}. To change it or to measure it anew, fit it "
            "again, with validation rows if you like."
        )

    def candidates(self, labels: Sequence[Label], choices: Sequence[Label]) -> Sequence[Label]:
        return choices

    def scores_end(self, first: FirstPass, fitted: bool) -> bool:
        """A row has measured its end tokens only if its own choices need them."""
        return bool(first.logprobs.ends)

    def targets(self, labels: Sequence[LabelSpec], rows: Sequence[LabelledRow]) -> list[Target]:
        return [row.label for row in rows]

    def describe(self, labels: int, examples: int) -> str:
        return "multiple choice"


SINGLE_LABEL, MULTI_LABEL, MULTIPLE_CHOICE = SingleLabel(), MultiLabel(), MultipleChoice()

# By the names under which they are saved.
TASKS: dict[str, Task] = {task.name: task for task in (SINGLE_LABEL, MULTI_LABEL, MULTIPLE_CHOICE)}
SavedTask = Annotated[
    Task, PlainValidator(lambda name: TASKS[name]), PlainSerializer(lambda task: task.name, return_type=str)
]


def choose_task(multi_label: bool, has_choices: bool) -> Task:
    if multi_label and has_choices:
        raise InputError("A multiple-choice question has one answer, so it cannot be multi-label.")
    return MULTIPLE_CHOICE if has_choices else MULTI_LABEL if multi_label else SINGLE_LABEL
