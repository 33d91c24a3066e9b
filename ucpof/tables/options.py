"""What a user can say about a table where looking at it is not enough."""

from collections.abc import Callable
from dataclasses import dataclass

Notify = Callable[[str], None]

FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "xlsx", "lines")


@dataclass(frozen=True)
class TableOptions:
    """`None` means: find it out. Columns and sheets go by name, or by position counted from 1."""

    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    choices_columns: tuple[str, ...] = ()


def ignore(notice: str) -> None:
    """The `Notify` for a second look at a table, whose notices were given the first time."""
