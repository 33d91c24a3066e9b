"""Reads the texts of a table, without labels."""

from dataclasses import dataclass, field

from ucpof.data.texts import check_text
from ucpof.errors import InputError
from ucpof.tables.detect.columns import describe, find_text_columns, row_text
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.reading import open_table
from ucpof.tables.schema import Values
from ucpof.tables.source import StrPath


@dataclass(frozen=True)
class UnlabelledTable:
    """If asked for, `rows` has the cells of each of `texts`, and `left_out` the other rows by position."""

    name: str
    columns: tuple[str, ...]
    texts: list[str]
    rows: list[Values]
    left_out: dict[int, Values] = field(default_factory=dict)


def read_texts(path: StrPath, options: TableOptions, notify: Notify) -> list[str]:
    """A bad row is an error."""
    with open_table(path, options, notify) as table:
        table.require_rows()
        columns = find_text_columns(table, options, notify)
        texts = [row_text(row, columns, options.form) for row in table]
    notify(describe(table, len(texts), columns, texts[0]))
    return texts


def read_unlabelled_table(
    path: StrPath, options: TableOptions, notify: Notify, *, keep_rows: bool = True
) -> UnlabelledTable:
    """A row without a text is of no use, and is left out."""
    texts, rows, bad, first_problem = list[str](), list[Values](), dict[int, Values](), ""
    with open_table(path, options, notify) as table:
        table.require_rows()
        columns = find_text_columns(table, options, notify)
        for at, row in enumerate(table):
            try:
                texts.append(check_text(row_text(row, columns, options.form), row.location))
            except InputError as error:
                bad[at], first_problem = row.values if keep_rows else {}, first_problem or str(error)
            else:
                rows += [row.values] * keep_rows
    if not texts:
        raise InputError(f"No row has a text. {first_problem}")
    notify(describe(table, len(texts), columns, texts[0]))
    if bad:
        notify(f"Rows without a readable text are left out, {len(bad):,} in all. {first_problem}")
    return UnlabelledTable(table.name, table.columns, texts, rows, bad)
