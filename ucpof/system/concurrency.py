"""Bounds how much work is waiting and running, and keeps a stream's results in order."""

import asyncio
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
)
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Generic, TypeVar

from ucpof.errors import DeadlineError, InputError, OverloadedError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Admission:
    """Refuses a call while `limit` others are waiting or running."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._calls: set[object] = set()

    @contextmanager
    def call(self) -> Iterator[None]:
        if len(self._calls) >= self._limit:
            raise OverloadedError(
                f"{len(self._calls)} calls are waiting already, which is the limit serving.max_pending. "
                "Try again later, or pass many texts to one classify_many call."
            )
        self._calls.add(ticket := object())
        try:
            yield
        finally:
            self._calls.remove(ticket)


class Limiter:
    """A semaphore for one event loop after another. asyncio's own serves only the first."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._current: tuple[asyncio.AbstractEventLoop, asyncio.Semaphore] | None = None

    def slot(self) -> asyncio.Semaphore:
        loop, current = asyncio.get_running_loop(), self._current
        if current is None or current[0] is not loop:
            current = self._current = loop, asyncio.Semaphore(self._limit)
        return current[1]


class Lazy(Generic[Result]):
    """Opens once for all callers. One that is cancelled harms no other, and a failure is tried again."""

    def __init__(self, opener: Callable[[], Awaitable[Result]], opened: Result | None = None) -> None:
        self._opener, self._opened = opener, opened
        self._opening: asyncio.Task[Result] | None = None

    async def get(self) -> Result:
        if self._opened is not None:
            return self._opened
        opening = self._opening
        if opening is None or opening.done() or opening.get_loop() is not asyncio.get_running_loop():
            opening = self._opening = asyncio.create_task(self._open())
            opening.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(opening)

    async def release(self) -> Result | None:
        """What was opened, for the caller to close. The next `get` opens anew."""
        opening, self._opening = self._opening, None
        if opening and not opening.done() and opening.get_loop() is asyncio.get_running_loop():
            await asyncio.wait([opening])
        opened, self._opened = self._opened, None
        return opened

    async def _open(self) -> Result:
        self._opened = await self._opener()
        return self._opened


@asynccontextmanager
async def deadline(seconds: float | None) -> AsyncIterator[None]:
    if seconds is not None and not (isinstance(seconds, int | float) and seconds >= 0):
        raise InputError(f"timeout must be a number of seconds or None, not {seconds!r}.")
    try:
        async with asyncio.timeout(seconds) as timer:
            yield
    except TimeoutError:
        if not timer.expired():
            raise
        raise DeadlineError(f"The call did not finish within its timeout of {seconds} seconds.") from None


async def in_order(
    work: Callable[[int, Item], Coroutine[Any, Any, Result]],
    items: Iterable[Item] | AsyncIterable[Item],
    window: int,
) -> AsyncGenerator[Result, None]:
    """Works on up to `window` items at once. A result is yielded even while `items` waits for its next."""
    room = asyncio.Semaphore(window)
    started: asyncio.Queue[asyncio.Task[Result] | None] = asyncio.Queue()

    async def feed() -> None:
        try:
            position = 0
            async for item in each(items):
                await room.acquire()
                started.put_nowait(asyncio.create_task(work(position, item)))
                position += 1
        finally:
            started.put_nowait(None)

    feeder = asyncio.create_task(feed())
    try:
        while task := await started.get():
            yield await task
            room.release()
        await feeder
    finally:
        left = [feeder, *filter(None, [started.get_nowait() for _ in range(started.qsize())])]
        for unfinished in left:
            unfinished.cancel()
        await asyncio.gather(*left, return_exceptions=True)


async def each(items: Iterable[Item] | AsyncIterable[Item]) -> AsyncIterator[Item]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item
