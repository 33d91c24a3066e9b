"""Slots and batches in round-robin order, so that a caller with many texts does not hold up the others."""

import asyncio
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from ucpof.system.threads import COMPUTE, Thread, fork_unsafe

Entry = TypeVar("Entry")

_CALLER = ContextVar[object]("caller", default=None)
Item = TypeVar("Item")
Result = TypeVar("Result")


def become_caller() -> None:
    """From here on, this task and those that it starts take one turn together. All others share one."""
    _CALLER.set(object())


class FairQueue(Generic[Entry]):
    """First in, first out for each caller. Not safe between threads."""

    def __init__(self) -> None:
        self._queues, self._length = OrderedDict[object, deque[Entry]](), 0

    def __len__(self) -> int:
        return self._length

    def put(self, entry: Entry) -> None:
        self._length += 1
        self._queues.setdefault(_CALLER.get(), deque()).append(entry)

    def pop(self) -> Entry:
        caller, queue = self._queues.popitem(last=False)
        entry, self._length = queue.popleft(), self._length - 1
        if queue:
            self._queues[caller] = queue
        return entry


class CallerLimit:
    """`limit` slots for each caller. For work so long that nobody should wait for another caller's."""

    def __init__(self, limit: int) -> None:
        self._limit, self._in_use = limit, WeakValueDictionary[object, asyncio.Semaphore]()

    def slot(self) -> asyncio.Semaphore:
        caller = asyncio.get_running_loop(), _CALLER.get()
        return self._in_use.setdefault(caller, asyncio.Semaphore(self._limit))


class FairSemaphore:
    def __init__(self, limit: int) -> None:
        self.free = limit
        self._waiting = FairQueue[asyncio.Future[None]]()

    async def __aenter__(self) -> None:
        if self.free:
            self.free -= 1
            return
        self._waiting.put(turn := asyncio.get_running_loop().create_future())
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # It had been given the slot, and had not woken yet.
                self._release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        while self._waiting:
            if not (turn := self._waiting.pop()).cancelled():
                turn.set_result(None)
                return
        self.free += 1


class Batcher(Generic[Item, Result]):
    """Whatever arrives while one batch runs makes the next, until its sizes add up to `limit`.

    Batches run on one thread. It belongs to no event loop, and callers take turns in it. A cancelled item is
    dropped unless it is running already, and an item that makes `run` fail fails alone.

    A service's clients ask again as soon as they are answered. With `patience`, the next batch waits for as
    many items as were under way, for at most that share of the last one's time.
    """

    def __init__(
        self,
        run: Callable[[list[Item]], list[Result]],
        size: Callable[[Item], int],
        limit: int,
        thread: Thread = COMPUTE,
    ) -> None:
        self._run, self.size, self.limit = run, size, limit
        self._waiting = FairQueue[tuple[Item, Future[Result]]]()
        self._lock = threading.Condition(threading.Lock())
        self.patience, self._expected, self._until = 0.0, 0, 0.0
        self._running = threading.Lock()  # `thread` may change while a batch runs on the old one.
        self.thread = thread

    async def submit(self, items: Sequence[Item]) -> list[Result]:
        """The items join the queue together, so a lone caller gets the same batches every time."""
        entries = [(item, Future[Result]()) for item in items]
        with self._lock:
            for entry in entries:
                self._waiting.put(entry)
            self._lock.notify()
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
            began = time.monotonic()
            self._answer(batch)
            now = time.monotonic()
            self._until = now + self.patience * (now - began)
            with suppress(RuntimeError):  # The interpreter is shutting down.
                self.thread.get().submit(self._run_next)

    def _take(self) -> list[tuple[Item, Future[Result]]]:
        batch, total = [], 0
        with self._lock:
            wanted = min(self._expected, self.limit)
            self._lock.wait_for(lambda: not 0 < len(self._waiting) < wanted, self._until - time.monotonic())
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
            self._expected = len(batch) + len(self._waiting)
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)
            return
        for entry in batch:
            self._answer([entry])
