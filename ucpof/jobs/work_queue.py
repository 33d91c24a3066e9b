"""The distinct texts that still need an answer. They wait in a temporary file, so memory stays bounded."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from ucpof.data.texts import Item
from ucpof.errors import InputError


def item_key(item: Item) -> bytes:
    """Part of the journal's format."""
    return hashlib.sha256((json.dumps(item) if item.choices else item.text).encode()).digest()[:16]


class WorkQueue:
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
def open_work_queue() -> Iterator[WorkQueue]:
    try:
        # With no name, SQLite makes a file that goes away with the process, however that ends.
        with closing(sqlite3.connect("")) as database:
            yield WorkQueue(database)
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot keep the texts in a temporary file ({error}). Free some space in the folder for "
            "temporary files, or set TMPDIR (TMP on Windows) to another."
        ) from None
