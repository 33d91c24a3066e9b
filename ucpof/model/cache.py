"""Keeps embeddings on disk, so that the same texts are embedded once. Losing the file only costs time."""

import asyncio
import hashlib
import logging
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ucpof.model.embedder import Embedder
from ucpof.system.progress import Progress, quiet

logger = logging.getLogger(__name__)

MAX_BYTES = 2**30
_STEP = 500  # Texts to a query, and to a transaction. An interrupted run keeps the steps that it finished.
_CANARY = "Which embedder is this?"

Halves = NDArray[np.float16]


def cache_file() -> Path | None:
    """None where UCPOF_CACHE is set and empty."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "ucpof"
    folder = os.environ.get("UCPOF_CACHE", str(default))
    return Path(os.path.expanduser(folder), "embeddings-1.sqlite") if folder else None  # noqa: PTH111


async def embed_cached(
    texts: Sequence[str], embedder: Embedder, identity: str, progress: Progress
) -> tuple[Halves, Halves]:
    """The embeddings and the leading-token features, in half precision whether they were cached or not.

    `identity` names the embedder. The signs of a canary's embedding tell other weights under the same name.
    """
    [canary] = await embedder.embed([_CANARY])
    salt = hashlib.sha256(identity.encode() + (canary.vector > 0).tobytes()).digest()
    rows = np.zeros((len(texts), canary.vector.size + canary.leading.size), np.float16)
    cache = _Cache(cache_file(), salt, texts, rows)
    missing = sorted(await asyncio.to_thread(cache.read), key=lambda at: len(texts[at]))
    for start in range(0, len(missing), _STEP):
        progress("Embedding", start, len(missing))
        some = missing[start : start + _STEP]
        embedded = await embedder.embed_all([texts[at] for at in some], quiet, leading=True)
        rows[some] = [np.append(each.vector, each.leading) for each in embedded]
        await asyncio.to_thread(cache.write, some)
    if missing:
        progress("Embedding", len(missing), len(missing))
    return rows[:, : canary.vector.size], rows[:, canary.vector.size :]


@dataclass
class _Cache:
    """Moves `rows`, one for each of `texts`, to and from the file. After a failure it does without."""

    path: Path | None
    salt: bytes
    texts: Sequence[str]
    rows: Halves

    def read(self) -> set[int]:
        """Returns the positions that it did not find."""
        missing = set(range(len(self.texts)))
        with self._forgiving():
            for start in range(0, len(self.texts) if self.path else 0, _STEP):
                wanted = {self._key(at): at for at in range(start, min(start + _STEP, len(self.texts)))}
                query = f"SELECT key, row, crc FROM embeddings WHERE key IN ({','.join('?' * len(wanted))})"
                with self._open() as database:
                    found = database.execute(query, list(wanted)).fetchall()
                for key, row, crc in found:
                    if key in wanted and isinstance(row, bytes) and zlib.crc32(key + row) == crc:
                        self.rows[wanted[key]] = np.frombuffer(row, "<f2")
                        missing.remove(wanted.pop(key))
        return missing

    def write(self, positions: Sequence[int]) -> None:
        """The oldest rows make room."""
        if not self.path:
            return
        pairs = [(self._key(at), self.rows[at].astype("<f2").tobytes()) for at in positions]
        with self._forgiving(), self._open() as database:
            database.executemany(
                "INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?)",
                [(key, row, zlib.crc32(key + row)) for key, row in pairs],
            )
            oldest = f"SELECT rowid FROM embeddings ORDER BY rowid LIMIT {_STEP // 10}"
            while _used_bytes(database) > MAX_BYTES:
                if not database.execute(f"DELETE FROM embeddings WHERE rowid IN ({oldest})").rowcount:
                    break

    def _key(self, at: int) -> bytes:
        return hashlib.sha256(self.salt + self.texts[at].encode()).digest()[:16]

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        assert self.path
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
            database.execute("PRAGMA page_size = 16384")  # Smaller pages are left a quarter empty.
            database.execute("CREATE TABLE IF NOT EXISTS embeddings (key BLOB UNIQUE, row BLOB, crc INTEGER)")
            yield database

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


def _used_bytes(database: sqlite3.Connection) -> int:
    names = "page_count", "freelist_count", "page_size"
    pages, free, size = (database.execute(f"PRAGMA {name}").fetchone()[0] for name in names)
    return int((pages - free) * size)
