"""The distinct texts that still need an answer. They wait in a temporary file, so memory stays bounded."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from ucpof.errors import InputError


def text_key(text: str) -> bytes:
    """Part of the journal's format."""
    return hashlib.sha256(text.encode()).digest()[:16]


class Backlog:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("CREATE TABLE texts (key BLOB UNIQUE, text TEXT)")

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM texts").fetchone()[0])

    def __iter__(self) -> Iterator[tuple[bytes, str]]:
        return self._database.execute("SELECT key, text FROM texts ORDER BY rowid")

    def texts(self) -> Iterator[str]:
        for _, text in self:
            yield text

    def add(self, text: str) -> None:
        self._database.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (text_key(text), text))

    def drop(self, keys: Iterable[bytes]) -> None:
        self._database.executemany("DELETE FROM texts WHERE key = ?", ((key,) for key in keys))

    def sample(self, count: int) -> list[tuple[bytes, str]]:
        """Keys are hashes, so their order is as good as a shuffle."""
        return self._database.execute("SELECT key, text FROM texts ORDER BY key LIMIT ?", (count,)).fetchall()


@contextmanager
def open_backlog() -> Iterator[Backlog]:
    try:
        # With no name, SQLite makes a file that goes away with the process, however that ends.
        with closing(sqlite3.connect("")) as database:
            yield Backlog(database)
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot keep the texts in a temporary file ({error}). Free some space in the folder for "
            "temporary files, or set TMPDIR (TMP on Windows) to another."
        ) from None
