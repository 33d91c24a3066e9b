"""Keeps a chat server's replies on disk, so that none is paid for twice. It holds no prompt, only hashes."""

import logging
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ucpof.data.texts import text_hash
from ucpof.errors import FolderError

logger = logging.getLogger(__name__)

FILE = "replies-1.sqlite"
MAX_DAYS = 30  # A name comes to stand for another model.
_SETUP = """
PRAGMA secure_delete = ON;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS replies (key BLOB, source TEXT, reply TEXT, day INTEGER, UNIQUE (key, source));
CREATE INDEX IF NOT EXISTS sources ON replies (source);
CREATE INDEX IF NOT EXISTS days ON replies (day);
"""


class ReplyCache:
    """In `folder`, if there is one. Its methods block. After a failure it does without."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder and folder / FILE

    def read(self, key: bytes) -> str | None:
        if path := self._path:
            with self._forgiving(), _open(path) as database:
                for (reply,) in database.execute("SELECT reply FROM replies WHERE key = ?", [key]):
                    return str(reply)
        return None

    def write(self, key: bytes, reply: str, sources: Iterable[str]) -> None:
        """`sources` are the texts that the reply is about, by which `forget` finds it."""
        if path := self._path:
            with self._forgiving(), _open(path) as database:
                rows = [(key, text_hash(text), reply, _today()) for text in sources]
                database.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?)", rows)

    def forget(self, texts: Iterable[str]) -> None:
        if not (self._path and self._path.exists()):
            return
        erase = "DELETE FROM replies WHERE key IN (SELECT key FROM replies WHERE source = ?)"
        try:
            with _open(self._path) as database:
                database.executemany(erase, [[text_hash(text)] for text in texts])
        except (OSError, sqlite3.Error) as error:
            raise FolderError(
                f"The texts cannot be erased from the cache ({error}). Delete {self._path}."
            ) from None

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            path, self._path = self._path, None
            if path:
                logger.warning(
                    "The cache %s cannot be used (%s), so a second run would pay for these calls again. "
                    "Delete it, or set UCPOF_CACHE to another folder.",
                    path,
                    error,
                )


def _today() -> int:
    return int(time.time() // 86_400)


@contextmanager
def _open(path: Path) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    if not path.exists():  # Closing any handle of a file would drop the locks of this process on it.
        path.touch(0o600)
    with closing(sqlite3.connect(path, timeout=30)) as database, database:
        database.executescript(_SETUP)
        database.execute("DELETE FROM replies WHERE day < ?", [_today() - MAX_DAYS])
        yield database
