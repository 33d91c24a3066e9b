"""The log of texts and their answers, as JSON Lines that `review`, `suggest` and `trends` read."""

import asyncio
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from filelock import FileLock

from ucpof.data.prediction import Prediction
from ucpof.data.text_form import split_columns
from ucpof.data.texts import Item
from ucpof.errors import ConfigError
from ucpof.system.retrieval_package import atomic_file
from ucpof.tables.formats.text_writers import json_line
from ucpof.tables.names import PREDICTED_LABEL, PREDICTED_LABELS
from ucpof.tables.schema import as_utf8
from ucpof.training.fitted import Fitted

logger = logging.getLogger(__name__)

_SUFFIXES = (".jsonl", ".ndjson", ".log")
_PRIVATE, _LOCK_SECONDS = 0o600, 5
# A reply waits so long for its rows to be written, and so many requests' rows may be waiting.
_WAIT_SECONDS, _MAX_WAITING = 0.05, 1024
_FIRST = "answered_at"
_START = f'{{"{_FIRST}"'.encode()
# Neighbors are the classifier's own examples, and probabilities would take most of the room.
_FIELDS = ("confidence", "abstained", "abstention_reason", "group", "group_confidence")


class TrafficLog:
    """One private file, which several processes may share. Where it is full, its older half goes."""

    def __init__(self, path: str | os.PathLike[str], max_bytes: int) -> None:
        self._path, self._max_bytes = Path(path).expanduser().resolve(), max_bytes
        if isinstance(max_bytes, bool) or not isinstance(max_bytes, int) or max_bytes < 1:
            raise ConfigError(f"max_log_bytes must be a whole number of 1 or more, not {max_bytes!r}.")
        if Path(path).suffix.lower() not in _SUFFIXES:
            raise ConfigError(f"The log is written as JSON Lines, so the name {path} must end in .jsonl.")
        self._lock = FileLock(self._beside("lock"), _LOCK_SECONDS, _PRIVATE)
        self._thread, self._waiting, self._failing = ThreadPoolExecutor(1), set[asyncio.Future[None]](), False
        try:
            self._path.parent.stat()  # The lock would make a folder that is missing.
            with self._lock, self._opened():
                self._path.chmod(_PRIVATE)
        except OSError as error:
            raise ConfigError(f"Cannot write the log {path}: {error.strerror or error}.") from None

    async def write(
        self, items: Sequence[Item], answers: Sequence[Prediction], fitted: Fitted, version: str
    ) -> None:
        """A slow or failing disk costs the rows, and never the answers."""
        if len(self._waiting) >= _MAX_WAITING:
            self._warn("it is too slow")
            return
        now = datetime.now(UTC).isoformat(timespec="seconds")
        rows = (
            {_FIRST: now, **_cells(item, fitted), **_answer(answer), "version": version}
            for item, answer in zip(items, answers, strict=True)
        )
        self._waiting.add(writing := asyncio.wrap_future(self._thread.submit(self._write, rows)))
        writing.add_done_callback(self._waiting.discard)
        await asyncio.wait([writing], timeout=_WAIT_SECONDS)

    def _write(self, rows: Iterable[dict[str, Any]]) -> None:
        try:
            self._append(as_utf8("".join(json_line(row) + "\n" for row in rows)))
            self._failing = False
        except OSError as error:
            self._warn(error.strerror or error)

    def _warn(self, cause: object) -> None:
        if not self._failing:
            logger.warning("Cannot write the log %s: %s. Answers go on without it.", self._path, cause)
        self._failing = True

    def _append(self, lines: bytes) -> None:
        half = self._max_bytes // 2
        with self._lock:
            with self._opened() as file:
                if (size := file.seek(0, os.SEEK_END)) + len(lines) <= self._max_bytes:
                    file.write(lines)
                    return
                file.seek(max(size - half, 0))
                newest = (file.read() + lines)[-half - 1 :].partition(b"\n")[2]
            # Under a fixed name, the texts in a draft do not outlive the next attempt.
            with atomic_file(self._path, self._beside("partial"), _PRIVATE) as shorter:
                shorter.write(newest)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        """Anew each time, as it may have been moved. A line that a crash or a full disk cut is dropped."""
        if self._path.exists() and not self._path.is_file():
            raise OSError("it is a folder or a device")
        with open(self._path, "a+b", opener=lambda name, flags: os.open(name, flags, _PRIVATE)) as file:
            file.seek(0)
            if not _START.startswith(start := file.read(len(_START))):
                raise OSError("it exists, and is not a log of ucpof's")
            if start and file.seek(-1, os.SEEK_END) >= 0 and file.read(1) != b"\n":
                file.seek(0)
                file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
            yield file

    def _beside(self, kind: str) -> Path:
        return self._path.with_name(f".{self._path.name}.{kind}")


def _cells(item: Item, fitted: Fitted) -> dict[str, Any]:
    """Under the names of the columns that the classifier was fitted on, so that it reads them alike."""
    names = fitted.columns.texts or ("text",)
    cells = split_columns(item.text, len(names))
    texts = dict(zip(names, [""] * (len(names) - len(cells)) + cells, strict=True))
    return texts | ({"choices": list(item.choices)} if item.choices else {})


def _answer(prediction: Prediction) -> dict[str, Any]:
    fields = prediction.to_dict()
    names = {"labels": PREDICTED_LABELS, "label": PREDICTED_LABEL} | {name: name for name in _FIELDS}
    return {column: fields[name] for name, column in names.items() if name in fields}
