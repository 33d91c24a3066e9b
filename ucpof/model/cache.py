"""Keeps embeddings on disk, so that the same texts are embedded once. Losing the file only costs time."""

import asyncio
import hashlib
import logging
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ucpof.data.texts import text_hash
from ucpof.errors import FolderError
from ucpof.model.embedder import Embedder
from ucpof.model.reply_cache import ReplyCache
from ucpof.system.progress import Progress, quiet

logger = logging.getLogger(__name__)

MAX_BYTES = 2**30
_STEP = 500  # Texts to a transaction. An interrupted run keeps the steps that it finished.
_PROBE = "Which embedder is this?"
# Smaller pages are left a quarter empty.
_SETUP = """
PRAGMA page_size = 16384;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS embeddings (key BLOB UNIQUE, source TEXT, row BLOB, crc INTEGER);
CREATE INDEX IF NOT EXISTS sources ON embeddings (source);
"""

Halves = NDArray[np.float16]


def cache_folder() -> Path | None:
    """None where UCPOF_CACHE is set and empty."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "ucpof"
    folder = os.environ.get("UCPOF_CACHE", str(default))
    return Path(os.path.expanduser(folder)) if folder else None  # noqa: PTH111


def cache_file() -> Path | None:
    return (folder := cache_folder()) and folder / "embeddings-2.sqlite"


async def embed_cached(
    texts: Sequence[str], embedder: Embedder, identity: str, progress: Progress, sources: Sequence[str] = ()
) -> tuple[Halves, Halves]:
    """The embeddings and the leading-token features, in half precision whether they were cached or not.

    `identity` names the embedder. The signs of a probe's embedding tell other weights under the same name.
    Where `texts` are parts of longer ones, `forget` finds them by those `sources`.
    """
    [probe] = await embedder.embed([_PROBE])
    salt = hashlib.sha256(identity.encode() + (probe.vector > 0).tobytes()).digest()
    rows = np.zeros((len(texts), probe.vector.size + probe.leading.size), np.float16)
    cache = _Cache(cache_file(), salt, texts, sources or texts, rows)
    missing = sorted(await asyncio.to_thread(cache.read), key=lambda at: len(texts[at]))
    for start in range(0, len(missing), _STEP):
        progress("Embedding", start, len(missing))
        some = missing[start : start + _STEP]
        embedded = await embedder.embed_all([texts[at] for at in some], quiet, leading=True)
        rows[some] = [np.append(each.vector, each.leading) for each in embedded]
        await asyncio.to_thread(cache.write, some)
    if missing:
        progress("Embedding", len(missing), len(missing))
    return rows[:, : probe.vector.size], rows[:, probe.vector.size :]


def forget(texts: Iterable[str]) -> None:
    """Erases the texts' rows under every embedder and language model, however they were typed. Blocks."""
    ReplyCache(cache_folder()).forget(texts := list(texts))
    if not ((path := cache_file()) and any(path.parent.glob("embeddings-*.sqlite"))):
        return
    try:
        with _open(path) as database:
            database.executemany("DELETE FROM embeddings WHERE source = ?", [[text_hash(t)] for t in texts])
    except (OSError, sqlite3.Error) as error:
        raise FolderError(f"The texts cannot be erased from the cache ({error}). Delete {path}.") from None


@dataclass
class _Cache:
    """Moves `rows`, one for each of `texts`, to and from the file. After a failure it does without."""

    path: Path | None
    salt: bytes
    texts: Sequence[str]
    sources: Sequence[str]
    rows: Halves

    def read(self) -> set[int]:
        """Returns the positions that it did not find."""
        missing = set(range(len(self.texts)))
        if self.path:
            with self._forgiving(), _open(self.path) as database:
                for at, key in enumerate(map(self._key, range(len(self.texts)))):
                    for row, crc in database.execute("SELECT row, crc FROM embeddings WHERE key = ?", [key]):
                        if isinstance(row, bytes) and zlib.crc32(key + row) == crc:
                            self.rows[at] = np.frombuffer(row, "<f2")
                            missing.discard(at)
        return missing

    def write(self, positions: Sequence[int]) -> None:
        """The oldest rows make room."""
        if not self.path:
            return
        with self._forgiving(), _open(self.path) as database:
            for at in positions:
                key, row = self._key(at), self.rows[at].astype("<f2").tobytes()
                values = key, text_hash(self.sources[at]), row, zlib.crc32(key + row)
                database.execute("INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?, ?)", values)
            oldest = f"SELECT rowid FROM embeddings ORDER BY rowid LIMIT {_STEP // 10}"
            while _used_bytes(database) > MAX_BYTES:
                if not database.execute(f"DELETE FROM embeddings WHERE rowid IN ({oldest})").rowcount:
                    break

    def _key(self, at: int) -> bytes:
        return hashlib.sha256(self.salt + self.texts[at].encode()).digest()[:16]

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if self.path and type(error) is sqlite3.DatabaseError:  # Its subclasses are not about damage.
                with suppress(OSError):
                    self.path.unlink()
                    logger.warning("The cache %s was damaged, and starts anew.", self.path)
                    return
            logger.warning(
                "The cache %s cannot be used (%s), so the next round will embed these texts again. Set "
                "UCPOF_CACHE to another folder.",
                self.path,
                error,
            )
            self.path = None


@contextmanager
def _open(path: Path) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.with_name("embeddings-1.sqlite").unlink(missing_ok=True)  # No text could be erased from that format.
    path.touch(0o600)  # SQLite gives its journal the same mode.
    with closing(sqlite3.connect(path, timeout=30)) as database, database:
        database.executescript(_SETUP)
        yield database


def _used_bytes(database: sqlite3.Connection) -> int:
    names = "page_count", "freelist_count", "page_size"
    pages, free, size = (database.execute(f"PRAGMA {name}").fetchone()[0] for name in names)
    return int((pages - free) * size)
