"""A first pass over the whole input, so that whatever would stop the job does so before any scoring."""

from dataclasses import dataclass

from ucpof.errors import InputError
from ucpof.jobs.answers import check_free
from ucpof.jobs.progress import row_progress
from ucpof.jobs.work_queue import WorkQueue
from ucpof.tables import TableOptions
from ucpof.tables.detect.columns import describe
from ucpof.tables.limits import check_columns
from ucpof.tables.options import Notify
from ucpof.tables.reading import read_table
from ucpof.tables.schema import Schema
from ucpof.tables.source import Source
from ucpof.tasks import InputColumns, Task


@dataclass(frozen=True)
class InputScan:
    """`texts` counts the distinct ones. `bad_rows` have none."""

    options: TableOptions
    digest: str
    columns: InputColumns
    schema: Schema
    rows: int
    bad_rows: int
    texts: int


def scan_input(
    source: Source, options: TableOptions, prefix: str, queue: WorkQueue, notify: Notify, task: Task
) -> InputScan:
    """Also puts the texts in `queue`."""
    digest = source.digest()
    rows = bad_rows = 0
    first_text = None
    with read_table(source, options, notify) as table:
        table.require_rows()
        columns = task.find_columns(table, options, notify)
        schema = Schema.of(table.columns)
        schema.arrow_types, schema.bom = dict(table.arrow_types), table.from_spreadsheet
        with row_progress(table, "Reading") as progress:
            for row in progress:
                rows += 1
                schema.see(row.values)
                check_columns(len(schema.kinds), row.location)
                try:
                    queue.add(item := task.read_item(row, columns))
                    first_text = first_text or item.text
                except InputError:
                    bad_rows += 1
    check_free(schema.kinds, task.answer_columns, prefix, table.name, "--prefix")
    notify(describe(table, rows, columns.texts, first_text))
    return InputScan(options, digest, columns, schema, rows, bad_rows, len(queue))
