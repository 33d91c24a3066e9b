"""Bounds how much work is waiting and running, and keeps a stream's results in order."""

import asyncio
import time
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
    Sequence,
)
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any, Generic, TypeVar

from ucpof.errors import DeadlineError, InputError, OverloadedError
from ucpof.system.progress import CHUNK_SIZE, Progress, in_chunks
from ucpof.system.scheduling import FairSemaphore, become_caller
from ucpof.system.threads import PerProcess, fork_unsafe

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_SECONDS_WITHOUT_PAUSE = 0.002


class Admission:
    """Refuses a call while `limit` others are waiting or running."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._calls = PerProcess(set[object])

    @contextmanager
    def call(self) -> Iterator[None]:
        if len(calls := self._calls.get()) >= self._limit:
            raise OverloadedError(
                f"{len(calls)} calls are waiting already, which is the limit serving.max_pending. "
                "Try again later, or pass many texts to one classify_many call."
            )
        calls.add(ticket := object())
        try:
            yield
        finally:
            calls.remove(ticket)


class Limiter:
    """A semaphore for one event loop after another."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._current: tuple[asyncio.AbstractEventLoop, FairSemaphore, asyncio.Lock] | None = None

    def slot(self) -> FairSemaphore:
        return self._for_this_loop()[0]

    async def in_chunks(
        self,
        stage: str,
        items: Sequence[Item],
        work: Callable[[Sequence[Item]], Awaitable[Sequence[Result]]],
        progress: Progress,
    ) -> list[Result]:
        """As `progress.in_chunks`, with a slot for each item of the chunk."""
        slots, turn = self._for_this_loop()

        async def limited(chunk: Sequence[Item]) -> Sequence[Result]:
            async with AsyncExitStack() as held:
                async with turn:  # Else two chunks could each hold some slots, and wait for the other's.
                    for _ in chunk:
                        await held.enter_async_context(slots)
                return await work(chunk)

        return await in_chunks(stage, items, limited, progress, min(CHUNK_SIZE, self._limit))

    def _for_this_loop(self) -> tuple[FairSemaphore, asyncio.Lock]:
        loop, current = asyncio.get_running_loop(), self._current
        if current is None or current[0] is not loop:
            current = self._current = loop, FairSemaphore(self._limit), asyncio.Lock()
        return current[1:]


class SharedTask:
    """Work that concurrent callers wait for together. A cancelled one harms no other."""

    def __init__(self) -> None:
        self._task: asyncio.Task[None] | None = None

    def running(self) -> asyncio.Task[None] | None:
        """A task of another event loop does not count, since that loop may never run again."""
        task = self._task
        return task if task and not task.done() and task.get_loop() is asyncio.get_running_loop() else None

    async def join(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if not (task := self.running()):
            task = self._task = asyncio.create_task(work())
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.shield(task)


class Lazy(Generic[Result]):
    """Opens once for all callers in a process. A failure is tried again."""

    def __init__(self, opener: Callable[[], Awaitable[Result]], opened: Result | None = None) -> None:
        self.seconds = 0.0  # That opening has taken.
        self._opener = opener
        self._opened = PerProcess(list[Result])  # Empty, or the one value.
        self._opened.get().extend([] if opened is None else [opened])
        self._opening = SharedTask()

    async def get(self) -> Result:
        while not (opened := self._opened.get()):
            await self._opening.join(self._open)
        return opened[0]

    async def release(self) -> Result | None:
        """What was opened, for the caller to close. The next `get` opens anew."""
        if opening := self._opening.running():
            await asyncio.wait([opening])
        self._opening = SharedTask()  # A failure's traceback holds whatever was open by then.
        return opened.pop() if (opened := self._opened.get()) else None

    async def _open(self) -> None:
        """It returns nothing, or the finished task would keep the value alive."""
        began = time.perf_counter()
        with fork_unsafe():
            self._opened.get()[:] = [await self._opener()]
        self.seconds += time.perf_counter() - began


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
        become_caller()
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
        left = [started.get_nowait() for _ in range(started.qsize())]
        await _cancel([feeder, *filter(None, left)])


async def gather_or_cancel(calls: Iterable[Coroutine[Any, Any, Result]]) -> list[Result]:
    """Leaves no call running when one fails. Unlike a task group, it raises that error as it is."""
    tasks = [asyncio.create_task(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        await _cancel(tasks)
        raise


async def _cancel(tasks: Sequence[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def each(items: Iterable[Item] | AsyncIterable[Item]) -> AsyncIterator[Item]:
    """Lets other tasks and timeouts run now and then, also where neither `items` nor its reader waits."""
    pause_at = time.monotonic() + MAX_SECONDS_WITHOUT_PAUSE
    async for item in items if isinstance(items, AsyncIterable) else _as_async(items):
        yield item
        if time.monotonic() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.monotonic() + MAX_SECONDS_WITHOUT_PAUSE


async def _as_async(items: Iterable[Item]) -> AsyncIterator[Item]:
    for item in items:
        yield item
