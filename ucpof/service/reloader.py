"""Keeps the newest sound version of a classifier's folder in service."""

import asyncio
import contextvars
import logging
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from ucpof.errors import UcpofError
from ucpof.llm.backends import OpenBackend
from ucpof.service.errors import RETRY_SECONDS
from ucpof.service.version import Version
from ucpof.system.concurrency import Lazy
from ucpof.system.threads import release_memory
from ucpof.training.fitted import Fitted
from ucpof.training.saving import read_folder

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
MAX_RETRY_SECONDS = 5.0


class Reloader:
    """Reloads follow one another, so at most two versions are open. `collect` frees dropped models."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        overrides: Mapping[str, Any],
        timeout: float,
        open_backend: OpenBackend | None = None,
        collect: Callable[[], Awaitable[None]] = release_memory,
    ) -> None:
        """Blocks while it reads the folder, so that a wrong path or setting is an error at once."""
        self._folder, self._overrides = Path(path).expanduser().absolute(), dict(overrides)
        self._timeout, self._open_backend, self._collect = timeout, open_backend, collect
        self.serving = self._read().config.serving
        self.current: Version | None = None
        self.failed = False  # To open the first version, so far.
        self.reloads = Counter[str](ok=0, failed=0, held_back=0)
        self.held_back: str | None = None  # Why the folder's version is not the one in service.
        self._first = Lazy(self._load_first)
        self._watcher: asyncio.Task[None] | None = None
        self._tried: object = None
        self._asked = False

    def start(self) -> None:
        """Every request calls it too, because a mounted app gets no start-up event."""
        watcher = self._watcher
        if not watcher or watcher.done() or watcher.get_loop() is not asyncio.get_running_loop():
            self._watcher = asyncio.create_task(self._watch(), context=contextvars.Context())

    async def ready(self) -> Version:
        """Waits for the first version, and raises if that cannot be opened."""
        while not self.current:
            await self._first.get()
        return self.current

    def reload_soon(self) -> None:
        self._asked = True

    async def aclose(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])
        last, self.current, self._first = self.current, None, Lazy(self._load_first)
        if last:
            await last.retire(None)

    async def _watch(self) -> None:
        while not self.current:
            try:
                await self.ready()
            except Exception as error:
                self.failed = True
                await asyncio.sleep(RETRY_SECONDS)
                logger.warning("The models could not be opened, and are tried again: %s", _cause(error))
        before = self._tried
        while True:
            await asyncio.sleep(POLL_SECONDS)
            now = await asyncio.to_thread(_listing, self._folder)
            if self._asked or before == now != self._tried:  # A copy that is under way gets time to end.
                await self._reload()
            before = now

    async def _load_first(self) -> bool:
        version = await Version.open(await self._newest(), None)
        await self._collect()
        self._serve(version)
        return True

    async def _reload(self) -> None:
        old, outcome, freed = await self.ready(), "held_back", False
        try:
            fitted = await self._newest()
            self.held_back = await asyncio.to_thread(_loses_guarantee, old, fitted)
            if self.held_back:
                logger.warning("%s", self.held_back)
            else:
                self._serve(await Version.open(fitted, old))
                outcome = "ok"
        except Exception as error:
            logger.warning("The reload failed, so version %s goes on serving: %s", old.name, _cause(error))
            outcome = "failed"
        if outcome == "ok":
            freed = await old.retire(self.current)
        del old
        if freed:
            await self._collect()
        self.reloads[outcome] += 1

    async def _newest(self) -> Fitted:
        self._asked, self._tried = False, await asyncio.to_thread(_listing, self._folder)
        return await asyncio.to_thread(self._read)

    def _serve(self, version: Version) -> None:
        self.current = version
        logger.info("Serving version %s.", version.name)

    def _read(self) -> Fitted:
        """A batch job outwaits a model server's restart. A request must hear of it before its deadline."""
        fitted = read_folder(self._folder, self._open_backend)
        patience = min(fitted.config.model.retry_seconds, MAX_RETRY_SECONDS, self._timeout / 4)
        return fitted.with_overrides({"model.retry_seconds": patience}).with_overrides(self._overrides)


def _loses_guarantee(old: Version, new: Fitted) -> str | None:
    if not (old.info.error_guarantee and new.config.abstention.max_error) or new.error_guarantee:
        return None
    return (
        f"The folder has changed and has no error guarantee now, so version {old.name}, which has one, goes "
        "on serving. Run `ucpof refit` on the folder to get one again, or drop the rule with "
        "`ucpof tune --review-rate 0`."
    )


def _listing(folder: Path) -> object:
    """Changes with any file, so that a folder is tried again once its damage is mended."""
    try:
        found = {file.name: file.stat() for file in folder.glob("[!.]*")}
    except OSError:
        return None
    return {name: (s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in found.items()}


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, UcpofError) else f"{type(error).__name__}: {error}"
