"""A first pass over the whole input: it finds whatever would stop the job, and queues the texts."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from ucpof.data.texts import Item
from ucpof.errors import InputError
from ucpof.jobs.answers import check_free, job_columns
from ucpof.jobs.progress import row_progress
from ucpof.tables import TableOptions
from ucpof.tables.by_task import InputColumns, find_columns, read_item
from ucpof.tables.detect.columns import describe
from ucpof.tables.limits import check_columns
from ucpof.tables.options import Notify
from ucpof.tables.reading import read_table
from ucpof.tables.schema import Schema
from ucpof.tables.source import Source
from ucpof.training.fitted import Fitted


def item_key(item: Item) -> bytes:
    """Part of the journal's format."""
    return hashlib.sha256((json.dumps(item) if item.choices else item.text).encode()).digest()[:16]


class PendingTexts:
    """The texts that still need an answer. They wait in a temporary file, so memory stays bounded."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("CREATE TABLE texts (key BLOB UNIQUE, text TEXT, choices TEXT)")

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM texts").fetchone()[0])

    def __iter__(self) -> Iterator[tuple[bytes, Item]]:
        return self._select("ORDER BY rowid")

    def texts(self) -> Iterator[str]:
        return (item.text for _, item in self)

    def add(self, item: Item) -> None:
        choices = json.dumps(item.choices) if item.choices else None
        self._database.execute(
            "INSERT OR IGNORE INTO texts VALUES (?, ?, ?)", (item_key(item), item.text, choices)
        )

    def drop(self, keys: Iterable[bytes]) -> None:
        self._database.executemany("DELETE FROM texts WHERE key = ?", ((key,) for key in keys))

    def sample(self, count: int) -> list[tuple[bytes, Item]]:
        """Keys are hashes, so their order is as good as a shuffle."""
        return list(self._select("ORDER BY key LIMIT ?", count))

    def _select(self, order: str, *values: int) -> Iterator[tuple[bytes, Item]]:
        for key, text, choices in self._database.execute(f"SELECT * FROM texts {order}", values):
            yield key, Item(text, tuple(json.loads(choices)) if choices else ())


@contextmanager
def open_pending_texts() -> Iterator[PendingTexts]:
    try:
        # With no name, SQLite makes a file that goes away with the process, however that ends.
        with closing(sqlite3.connect("")) as database:
            yield PendingTexts(database)
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot keep the texts in a temporary file ({error}). Free some space in the folder for "
            "temporary files, or set TMPDIR (TMP on Windows) to another."
        ) from None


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
    source: Source, options: TableOptions, prefix: str, queue: PendingTexts, notify: Notify, fitted: Fitted
) -> InputScan:
    """Also puts the texts in `queue`."""
    digest, task = source.digest(), fitted.task
    rows = bad_rows = 0
    first_text = None
    with read_table(source, options, notify) as table:
        table.require_rows()
        columns = find_columns(task, table, options, notify)
        schema = Schema.of(table.columns)
        schema.arrow_types, schema.bom = dict(table.arrow_types), table.from_spreadsheet
        with row_progress(table, "Reading") as progress:
            for row in progress:
                rows += 1
                schema.see(row.values)
                check_columns(len(schema.kinds), row.location)
                try:
                    queue.add(item := read_item(task, row, columns))
                    first_text = first_text or item.text
                except InputError:
                    bad_rows += 1
    check_free(schema.kinds, job_columns(fitted), prefix, table.name, "--prefix")
    notify(describe(table, rows, columns.texts, first_text))
    return InputScan(options, digest, columns, schema, rows, bad_rows, len(queue))
