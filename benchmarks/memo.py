"""Keeps every score of the local engine on disk, so that a benchmark resumes and repeats no model work."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

from pydantic import TypeAdapter

from ucpof.config.settings import ModelSettings
from ucpof.llm.backends import OpenBackend, open_backend
from ucpof.llm.backends.protocol import Backend, Generated, Generation, Request, require_generator
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.training.fingerprints import digest

_READINGS = TypeAdapter(tuple[LabelLogprobs, ...])
_GENERATED = TypeAdapter(Generated)


class Memo:
    """A backend in front of another. Timings taken through it mean nothing."""

    def __init__(self, backend: Backend, name: str, path: Path) -> None:
        self.info, self.tokenizer, self.aclose = backend.info, backend.tokenizer, backend.aclose
        self._backend = backend
        self._model = json.dumps([name, self.info.revision, self.info.precision, self.info.top_k])
        self._store = sqlite3.connect(path, timeout=60, isolation_level=None)
        self._store.execute("create table if not exists readings (key text primary key, value blob)")

    async def score(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        keys = [digest(self._model, astuple(request)) for request in requests]
        missing = {key: request for key, request in zip(keys, requests, strict=True) if not self._find(key)}
        if missing:
            for key, readings in zip(missing, await self._backend.score(list(missing.values())), strict=True):
                self._keep(key, _READINGS.dump_json(readings))
        return [_READINGS.validate_json(self._find(key)) for key in keys]

    async def generate(self, generation: Generation) -> Generated:
        key = digest(self._model, astuple(generation))
        if not self._find(key):
            self._keep(
                key, _GENERATED.dump_json(await require_generator(self._backend, "").generate(generation))
            )
        return _GENERATED.validate_json(self._find(key))

    def _keep(self, key: str, value: bytes) -> None:
        self._store.execute("insert or ignore into readings values (?, ?)", (key, value))

    def _find(self, key: str) -> bytes:
        row = self._store.execute("select value from readings where key = ?", (key,)).fetchone()
        return row[0] if row else b""


def remembering(path: Path) -> OpenBackend:
    async def open_memo(settings: ModelSettings) -> Backend:
        return Memo(await open_backend(settings), settings.name, path)

    return open_memo
