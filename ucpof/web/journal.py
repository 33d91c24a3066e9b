"""What the page must not lose: the labels that the saved classifier lacks, and where the work stands."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ucpof.errors import FolderError

# An example is learnt. A random row is held out.
Kind = Literal["example", "random"]
# A text was `skipped`, or `kept` under its label though the classifier disputes that.
Mark = Literal["skipped", "kept"]
# Empty for a text that fits no label.
Labels = tuple[str, ...]

_VERSION = 1
_SETUP = f"""
PRAGMA synchronous = EXTRA;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS entries (
    kind TEXT, key TEXT, text TEXT, labels TEXT, new INTEGER, number INTEGER PRIMARY KEY AUTOINCREMENT,
    UNIQUE (kind, key)
);
CREATE TABLE IF NOT EXISTS marks (mark TEXT, key TEXT, UNIQUE (mark, key));
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT);
PRAGMA user_version = {_VERSION};
"""


class Entry(NamedTuple):
    """The last word on a text. Its `labels` are None where they were taken back.

    `new` says that the person made one of them, which then is no old name of another.
    """

    kind: Kind
    key: str
    text: str
    labels: Labels | None
    new: bool = False
    number: int = 0


class Journal:
    """Every change is on disk when its method returns. Any thread may read the attributes.

    `changes` counts the changes since it was opened.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._lock, self.changes = path, threading.Lock(), 0
        with self._explained("read"):
            self._database = sqlite3.connect(path, check_same_thread=False)
            try:
                if self._database.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
                    raise FolderError(f"{path} is from a newer release of ucpof. Upgrade to open it.")
                self._database.executescript(_SETUP)
                self._read()
            except BaseException:
                self._database.close()
                raise

    def write(self, entries: Iterable[Entry]) -> None:
        rows = [(*each[:3], json.dumps(each.labels), each.new) for each in entries]
        self._change("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, NULL)", rows)

    def drop(self, entries: Iterable[Entry]) -> None:
        """A later word on the same text has another number, and stays."""
        self._change("DELETE FROM entries WHERE number = ?", [(each.number,) for each in entries])

    def relabel(self, mapping: Mapping[str, str | None]) -> None:
        """After labels were renamed or merged. One that maps to None was removed."""

        def moved(labels: Labels) -> str:
            return json.dumps(list(dict.fromkeys(filter(None, (mapping.get(each, each) for each in labels)))))

        rows = [(moved(each.labels), each.number) for each in self.entries if each.labels]
        self._change("UPDATE entries SET labels = ? WHERE number = ?", rows)

    def mark(self, mark: Mark, keys: Iterable[str], on: bool) -> None:
        add, take = (
            "INSERT OR IGNORE INTO marks VALUES (?, ?)",
            "DELETE FROM marks WHERE (mark, key) = (?, ?)",
        )
        self._change(add if on else take, [(mark, key) for key in keys])

    def marked(self, mark: Mark) -> frozenset[str]:
        return self._marks.get(mark, frozenset())

    def note(self, name: str, value: Any) -> None:
        self._change("INSERT OR REPLACE INTO settings VALUES (?, ?)", [(name, json.dumps(value))])

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _change(self, statement: str, rows: list[Any]) -> None:
        if rows:
            with self._lock, self._explained("written"):
                with self._database:
                    self._database.executemany(statement, rows)
                self._read()
                self.changes += 1

    def _read(self) -> None:
        select = self._database.execute
        self.entries = tuple(
            Entry(kind, key, text, None if labels == "null" else tuple(json.loads(labels)), bool(new), number)
            for kind, key, text, labels, new, number in select("SELECT * FROM entries ORDER BY number")
        )
        marks = select("SELECT * FROM marks").fetchall()
        self._marks = {mark: frozenset(key for own, key in marks if own == mark) for mark in dict(marks)}
        self.settings = {name: json.loads(value) for name, value in select("SELECT * FROM settings")}

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, sqlite3.ProgrammingError) as error:
            advice = "Check the free space on its disk, and its permissions."
            raise FolderError(f"{self._path} cannot be {verb}: {error}. {advice}") from None
        except (sqlite3.Error, ValueError, TypeError) as error:
            raise FolderError(
                f"{self._path} is damaged ({error}). Restore it from a copy, or move it away to go on with "
                "the labels that the classifier has."
            ) from None
