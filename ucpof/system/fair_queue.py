"""Round-robin between callers, so that one with many texts does not make the others wait for them all."""

import asyncio
from collections import OrderedDict, deque
from contextvars import ContextVar
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

Entry = TypeVar("Entry")

_CALLER = ContextVar[object]("caller", default=None)


def become_caller() -> None:
    """From here on, this task and those that it starts take one turn together. All others share one."""
    _CALLER.set(object())


class FairQueue(Generic[Entry]):
    """First in, first out for each caller. Not safe between threads."""

    def __init__(self) -> None:
        self._queues = OrderedDict[object, deque[Entry]]()

    def __bool__(self) -> bool:
        return bool(self._queues)

    def put(self, entry: Entry) -> None:
        self._queues.setdefault(_CALLER.get(), deque()).append(entry)

    def pop(self) -> Entry:
        caller, queue = self._queues.popitem(last=False)
        entry = queue.popleft()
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
