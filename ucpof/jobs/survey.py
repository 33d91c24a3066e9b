"""A first reading of the whole input, so that whatever would stop the job does so before any scoring."""

from dataclasses import astuple, dataclass

from ucpof.errors import InputError
from ucpof.jobs.answers import check_free
from ucpof.jobs.backlog import Backlog
from ucpof.jobs.items import item_of
from ucpof.jobs.progress import passing
from ucpof.tables import TableOptions, find_text_columns
from ucpof.tables.choices import find_question_columns
from ucpof.tables.limits import check_columns
from ucpof.tables.options import Notify
from ucpof.tables.reading import read_table
from ucpof.tables.schema import Schema
from ucpof.tables.source import Source


@dataclass(frozen=True)
class Survey:
    """`texts` counts the distinct ones. `bad_rows` have none."""

    options: TableOptions
    digest: str
    text_columns: tuple[str, ...]
    choices_columns: tuple[str, ...]
    schema: Schema
    rows: int
    bad_rows: int
    texts: int


def survey_table(
    source: Source,
    options: TableOptions,
    prefix: str,
    backlog: Backlog,
    notify: Notify,
    multiple_choice: bool,
) -> Survey:
    """Also puts the texts in `backlog`."""
    digest = source.digest()
    rows = bad_rows = 0
    with read_table(source, options, notify) as table:
        table.require_rows()
        if multiple_choice:
            columns, choices = astuple(find_question_columns(table, options, notify))
        else:
            columns, choices = find_text_columns(table, options, notify), ()
        schema = Schema.of(table.columns)
        schema.arrow_types, schema.bom = dict(table.arrow_types), table.from_spreadsheet
        with passing(table, "Reading") as progress:
            for row in progress:
                rows += 1
                schema.see(row.values)
                check_columns(len(schema.kinds), row.location)
                try:
                    backlog.add(item_of(row, columns, choices))
                except InputError:
                    bad_rows += 1
    check_free(schema.kinds, prefix, table.name, "--prefix")
    return Survey(options, digest, columns, choices, schema, rows, bad_rows, len(backlog))
