"""What a kind of task decides: its input and target, its candidates, its metrics and its output."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import Example, collapse
from ucpof.data.labels import NO_LABEL, Label, LabelSpec, Target
from ucpof.data.measurements import FirstPass
from ucpof.data.text_form import TextForm
from ucpof.data.texts import Item, LabelledRow
from ucpof.model.head import Head
from ucpof.scoring.arrays import Ints
from ucpof.scoring.decision import Evidence
from ucpof.tables import ANSWER_COLUMNS, Labelled, Row, Table, TableOptions
from ucpof.tables.options import Notify


class InputColumns(NamedTuple):
    texts: tuple[str, ...]
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Task(ABC):
    """Every text that a task checks or reads comes back in its `form`."""

    form: TextForm = field(default_factory=TextForm, compare=False)
    name: ClassVar[str]
    # Whether all texts have the same candidates, so that fitting can measure their baseline once for all.
    shares_labels: ClassVar[bool]
    # What any working model can answer.
    canary: ClassVar[Item]
    # Whether a text has one label, and not a set of them.
    has_one_answer: ClassVar[bool] = True
    evidence: ClassVar[type[Evidence]] = Evidence
    prior_type: ClassVar[type[Head]] = Head
    question: ClassVar[str] = "Text: {text}\nLabel:"
    answer_columns: ClassVar[tuple[str, ...]] = ANSWER_COLUMNS

    def under(self, config: Config) -> Self:
        """The same task, with texts read as these settings say."""
        return replace(self, form=config.text.form())

    @abstractmethod
    def check_item(self, text: object, choices: Any, index: str = "") -> Item:
        """One input of the Python API. `index` is like `[3]`, or empty for a lone text."""

    @abstractmethod
    def check_rows(
        self, columns: Sequence[Iterable[Any]], prefix: str = "", known: Sequence[Label] = ()
    ) -> list[LabelledRow]:
        """Inputs with their targets, from the Python API's lists: texts, labels and perhaps choices."""

    @abstractmethod
    def read_rows(
        self, path: str, options: TableOptions, notify: Notify, known: Sequence[Label] = ()
    ) -> Labelled:
        """Inputs with their targets, from a table."""

    @abstractmethod
    def find_columns(self, table: Table, options: TableOptions, notify: Notify) -> InputColumns: ...

    @abstractmethod
    def read_item(self, row: Row, columns: InputColumns) -> Item: ...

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

    @abstractmethod
    def candidates(self, labels: Sequence[Label], choices: Sequence[Label]) -> Sequence[Label]:
        """What a text with these choices can be answered with. Positions in a trace refer to this list."""

    @abstractmethod
    def prior(self, fitted: Head, item: Item) -> Head:
        """The prior over an item's candidates."""

    @abstractmethod
    def scores_end(self, first: FirstPass, fitted: bool) -> bool:
        """Whether the token after a candidate counts in its score."""

    @abstractmethod
    def targets(self, labels: Sequence[LabelSpec], rows: Sequence[LabelledRow]) -> list[Target]:
        """What the metrics compare each row's answer with."""

    @abstractmethod
    def arrow_types(self, arrow: Any, labels: Sequence[Label], label_type: Any) -> dict[str, Any]:
        """The types of the output columns that hold the answer."""

    @abstractmethod
    def describe(self, labels: int, examples: int) -> str:
        """For the summary and the report."""
