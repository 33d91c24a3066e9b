"""Bounds how much work is waiting and running, and keeps a stream's results in order."""

import asyncio
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
)
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

from ucpof.config.settings import ServingSettings
from ucpof.errors import DeadlineError, InputError, OverloadedError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Admission:
    """At most `max_pending` calls at once, and among them at most `concurrency` texts with the models."""

    def __init__(self, settings: ServingSettings) -> None:
        self._settings = settings
        self._calls: set[object] = set()
        self._turns: tuple[asyncio.AbstractEventLoop, asyncio.Semaphore] | None = None

    @contextmanager
    def call(self) -> Iterator[None]:
        if len(self._calls) >= self._settings.max_pending:
            raise OverloadedError(
                f"{len(self._calls)} calls are waiting already, which is the limit serving.max_pending. "
                "Try again later, or pass many texts to one classify_many call."
            )
        self._calls.add(ticket := object())
        try:
            yield
        finally:
            self._calls.remove(ticket)

    def turn(self) -> asyncio.Semaphore:
        loop, turns = asyncio.get_running_loop(), self._turns
        if turns is None or turns[0] is not loop:  # A semaphore serves one event loop only.
            turns = self._turns = loop, asyncio.Semaphore(self._settings.concurrency)
        return turns[1]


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
