"""What a user can say about a table where looking at it is not enough."""

from collections.abc import Callable
from dataclasses import dataclass

from ucpof.data.text_form import TextForm

Notify = Callable[[str], None]

FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "xlsx", "mail", "lines")


@dataclass(frozen=True)
class TableOptions:
    """`None` means: find it out. Columns and sheets go by name, or by position counted from 1.

    The `fitted_` columns are the ones that `fit` was given. They apply to a table that has them.
    `label_columns` are all that were named, of which `label_column` is the last. `single_label` says that
    what looks like several labels is one.
    """

    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    choices_columns: tuple[str, ...] = ()
    fitted_text_column: str | None = None
    fitted_label_column: str | None = None
    label_columns: tuple[str, ...] = ()
    label_separator: str | None = None
    form: TextForm | None = None
    single_label: bool = False

    @property
    def text_names(self) -> list[str]:
        """What the user has called the text's columns, now or in fitting."""
        return [name for name in self.text_columns or [self.fitted_text_column] if name]


def ignore(notice: str) -> None:
    """The `Notify` for a second look at a table, whose notices were given the first time."""
