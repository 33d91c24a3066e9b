"""Gathers concurrent callers' work into batches, and runs them on one thread off the event loop."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, TypeVar

from ucpof.system.fair_queue import FairQueue
from ucpof.system.forks import fork_unsafe
from ucpof.system.threads import COMPUTE

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Whatever arrives while one batch runs makes the next, until its sizes add up to `limit`.

    It belongs to no event loop, and callers take turns in it. A cancelled item is dropped unless it is
    running already, and an item that makes `run` fail fails alone.
    """

    def __init__(
        self, run: Callable[[list[Item]], list[Result]], size: Callable[[Item], int], limit: int
    ) -> None:
        self._run, self.size, self.limit = run, size, limit
        self._waiting = FairQueue[tuple[Item, Future[Result]]]()
        self._lock = threading.Lock()
        self._running = threading.Lock()  # `thread` may change while a batch runs on the old one.
        self.thread = COMPUTE

    async def submit(self, items: Sequence[Item]) -> list[Result]:
        """The items join the queue together, so a lone caller gets the same batches every time."""
        entries = [(item, Future[Result]()) for item in items]
        with self._lock:
            for entry in entries:
                self._waiting.put(entry)
        self.thread.get().submit(self._run_next)
        try:
            return await asyncio.gather(*(asyncio.wrap_future(future) for _, future in entries))
        except BaseException:
            for _, future in entries:
                future.cancel()
            raise

    def _run_next(self) -> None:
        """One batch, and then to the back of the thread's queue, so that other batchers get their turn."""
        if batch := self._take():
            self._answer(batch)
            with suppress(RuntimeError):  # The interpreter is shutting down.
                self.thread.get().submit(self._run_next)

    def _take(self) -> list[tuple[Item, Future[Result]]]:
        batch, total = [], 0
        with self._lock:
            while self._waiting and total < self.limit:
                item, future = self._waiting.pop()
                if future.set_running_or_notify_cancel():
                    batch.append((item, future))
                    total += self.size(item)
        return batch

    def _answer(self, batch: list[tuple[Item, Future[Result]]]) -> None:
        try:
            with fork_unsafe(), self._running:  # Both end before a caller gets its result, and may fork.
                results = self._run([item for item, _ in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
                return
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)
            return
        for entry in batch:
            self._answer([entry])
