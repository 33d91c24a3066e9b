"""The answers of an unfinished job, in a SQLite file beside its output.

Format 1, which every later release must resume: `facts` holds the checkpoint metadata, and `answers`
maps a text's key to its answer as JSON. The lock on the file is also the lock on the output.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pydantic_core import from_json, to_json

from ucpof.errors import InputError
from ucpof.jobs.answers import AnswerFields

FORMAT = 1
SUFFIX = ".ucpof-job"

_APPLICATION = int.from_bytes(b"ucpj")


class Journal:
    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.path = path
        self._database = database
        with _explained(path):
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            database.execute("BEGIN EXCLUSIVE")
            self._check_format()
            database.commit()
            # A commit then survives a kill without waiting for the disk. A power cut costs the last few.
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA synchronous = NORMAL")

    def is_empty(self) -> bool:
        """False also where the file can no longer be read, so that no work is thrown away on a guess."""
        with suppress(InputError):
            return not self._fetch("SELECT 1 FROM answers LIMIT 1")
        return False

    def metadata(self) -> dict[str, str]:
        return dict(self._fetch("SELECT name, value FROM facts"))

    def set_metadata(self, metadata: Mapping[str, str], *, forget_answers: bool = False) -> None:
        with _explained(self.path), self._database:
            if forget_answers:
                self._database.execute("DELETE FROM answers")
            self._database.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", metadata.items())

    def save(self, answers: Iterable[tuple[bytes, AnswerFields]]) -> None:
        entries = [(key, _as_json(answer)) for key, answer in answers]
        with _explained(self.path), self._database:
            self._database.executemany("INSERT INTO answers VALUES (?, ?)", entries)

    def answered_keys(self) -> Iterator[bytes]:
        with _explained(self.path):
            yield from (key for (key,) in self._database.execute("SELECT key FROM answers"))

    def index(self) -> None:
        """Readies `find`. Until then saving only appends, and so costs the same at any size."""
        # SQLite sorts in a temporary file, and does not say which file had no room.
        with _explained(self.path, "its disk and the folder for temporary files (TMPDIR) have"):
            self._database.execute("CREATE INDEX IF NOT EXISTS by_key ON answers (key)")

    def find(self, key: bytes) -> AnswerFields | None:
        found = self._fetch("SELECT answer FROM answers WHERE key = ?", key)
        try:
            return _from_json(found[0][0]) if found else None
        except ValueError as error:
            raise _damaged(self.path, error) from None

    def _fetch(self, query: str, *values: object) -> list[tuple[str, str]]:
        with _explained(self.path):
            return self._database.execute(query, values).fetchall()

    def _check_format(self) -> None:
        run = self._database.execute
        if not run("SELECT 1 FROM sqlite_master").fetchall():
            run(f"PRAGMA application_id = {_APPLICATION}")
            run(f"PRAGMA user_version = {FORMAT}")
            run("CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
            run("CREATE TABLE answers (key BLOB NOT NULL, answer TEXT NOT NULL)")
        if run("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise _damaged(self.path, "it is another program's database")
        if run("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise InputError(f"{self.path} is from a newer release. Upgrade ucpof to finish that job.")


def _as_json(answer: AnswerFields) -> str:
    """pydantic is far quicker on floats. It refuses a lone surrogate, which only an error can hold."""
    return json.dumps(answer) if "error" in answer else to_json(answer).decode()


def _from_json(saved: str) -> AnswerFields:
    return dict(json.loads(saved) if saved.startswith('{"error"') else from_json(saved))


@contextmanager
def open_journal(out: Path) -> Iterator[Journal]:
    """The file outlives the block only where that fails with answers in it."""
    path = out.with_name(out.name + SUFFIX)
    with _explained(path):
        # The absolute path keeps a name that begins with `file:` from being read as an address.
        database = sqlite3.connect(path.absolute(), timeout=0)
    needed = True
    try:
        with closing(database):
            journal = Journal(path, database)
            try:
                yield journal
                needed = False
            finally:
                needed = needed and not journal.is_empty()
    finally:
        for leftover in () if needed else (path, path.with_name(path.name + "-wal")):
            with suppress(OSError):
                leftover.unlink()


@contextmanager
def _explained(path: Path, places: str = "the disk has") -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith("SQLITE_BUSY"):
            out = str(path).removesuffix(SUFFIX)
            raise InputError(f"Another run is writing {out}. Wait for it, or choose another name.") from None
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")):
            raise InputError(
                f"Cannot write {path} ({error}). Check that {places} room and the folder may be written."
            ) from None
        raise _damaged(path, error) from None


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is not an unfinished job that can be read ({cause}). Delete it to start anew.")
