"""A table being read, whatever its format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from ucpof.errors import InputError
from ucpof.tables.limits import check_columns
from ucpof.tables.nested import value_at

HEAD_ROWS = 100


@dataclass(frozen=True, slots=True)
class Row:
    """`problem` says why the row could not be read properly; `values` then holds what could be made out."""

    values: dict[str, Any]
    location: str
    problem: str = ""

    def get(self, column: str) -> Any:
        """The value in a column, or at a path into one."""
        return value_at(self.values, column)


class Table:
    """Rows that can be walked once. `columns` are those of the first rows; a later row may bring more.

    `arrow_types` are the column types that the file declares, and `class_names` the names that it gives to a
    column's numbers. `from_spreadsheet` says that a spreadsheet program seems to have saved it. `root` is
    the path of the rows in a JSON file that wraps them. `repeats` has all the columns of a name that the
    header repeats, under the first.
    """

    def __init__(self, name: str, rows: Iterable[Row], columns: Iterable[str] = ()) -> None:
        self._rest = iter(rows)
        self.name = name
        self.head = list(islice(self._rest, HEAD_ROWS))
        self.columns = tuple(dict.fromkeys(chain(columns, *(row.values for row in self.head))))
        self.arrow_types: Mapping[str, Any] = {}
        self.class_names: Mapping[str, Sequence[str]] = {}
        self.from_spreadsheet = False
        self.root = ""
        self.repeats: dict[str, list[str]] = {}
        check_columns(len(self.columns), name)

    def __iter__(self) -> Iterator[Row]:
        return chain(self.head, self._rest)

    def rename(self, names: Mapping[str, str]) -> None:
        """Gives columns other names, in all rows."""

        def renamed(row: Row) -> Row:
            return replace(row, values={names.get(name, name): value for name, value in row.values.items()})

        if names:
            self.head, self._rest = list(map(renamed, self.head)), map(renamed, self._rest)
            self.columns = tuple(names.get(name, name) for name in self.columns)

    def require_rows(self) -> None:
        if not self.head:
            raise InputError(f"{self.name} has no rows.")


def is_blank(value: object) -> bool:
    """True for nothing, for spaces, and for the NaN that data frames put in empty cells."""
    return not value.strip() if isinstance(value, str) else value is None or value != value


def excerpt(value: object, length: int = 60) -> str:
    """The start of a value, quoted and on one line, for a message."""
    text = str(value).strip()
    return repr(text if len(text) <= length else text[:length] + "...")


def listing(names: Iterable[object], limit: int = 20) -> str:
    shown = [excerpt(name) for name in islice(names, limit + 1)]
    return ", ".join(shown[:limit] + ["..."] * (len(shown) > limit))
