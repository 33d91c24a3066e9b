"""What a kind of task decides: its input and target, its candidates, its metrics and its output."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ucpof.data.labels import Label, LabelSpec
from ucpof.data.measurements import FirstPass
from ucpof.data.texts import Item, LabelledRow
from ucpof.features.prior import Prior
from ucpof.tables import Labelled, Row, Table, TableOptions
from ucpof.tables.options import Notify


class InputColumns(NamedTuple):
    texts: tuple[str, ...]
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Task(ABC):
    name: ClassVar[str]
    # Whether all texts have the same candidates, so that fitting can measure their baseline once for all.
    shares_labels: ClassVar[bool]
    # What any working model can answer.
    canary: ClassVar[Item]

    @abstractmethod
    def check_item(self, text: object, choices: Any, index: str = "") -> Item:
        """One input of the Python API. `index` is like `[3]`, or empty for a lone text."""

    @abstractmethod
    def check_rows(self, columns: Sequence[Iterable[Any]], prefix: str = "") -> list[LabelledRow]:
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

    @abstractmethod
    def candidates(self, labels: Sequence[Label], choices: Sequence[Label]) -> Sequence[Label]:
        """What a text with these choices can be answered with. Positions in a trace refer to this list."""

    @abstractmethod
    def prior(self, fitted: Prior, item: Item) -> Prior:
        """The prior over an item's candidates."""

    @abstractmethod
    def scores_end(self, first: FirstPass, fitted: bool) -> bool:
        """Whether the token after a candidate counts in its score."""

    @abstractmethod
    def targets(self, labels: Sequence[LabelSpec], rows: Sequence[LabelledRow]) -> list[Label]:
        """What the metrics compare each row's answer with."""

    @abstractmethod
    def arrow_types(self, arrow: Any, labels: Sequence[Label], label_type: Any) -> dict[str, Any]:
        """The types of the output columns that hold the answer."""

    @abstractmethod
    def describe(self, labels: int, examples: int) -> str:
        """For the summary and the report."""
