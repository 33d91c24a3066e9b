"""Lets calls of one kind run together, and never beside a call of another kind."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class _Phase:
    kind: str
    calls: int = 0
    begun: asyncio.Event = field(default_factory=asyncio.Event)


class Phases:
    """A phase that has begun takes no more calls once another waits, so no kind starves."""

    def __init__(self) -> None:
        self._queues: dict[asyncio.AbstractEventLoop, list[_Phase]] = {}

    @asynccontextmanager
    async def join(self, kind: str) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        queue = self._queues.setdefault(loop, [])
        phase = next((each for each in queue[1:] or queue if each.kind == kind), None)
        if phase is None:
            queue.append(phase := _Phase(kind))
        phase.calls += 1
        queue[0].begun.set()
        try:
            await phase.begun.wait()
            yield
        finally:
            phase.calls -= 1
            if not phase.calls:
                queue.remove(phase)
            if queue:
                queue[0].begun.set()
            else:
                del self._queues[loop]
