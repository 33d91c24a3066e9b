"""One pooled HTTP client for each event loop, since a socket serves only the loop that opened it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx


@dataclass(frozen=True)
class _Share:
    client: httpx.AsyncClient
    turns: asyncio.Semaphore
    keeper: AsyncGenerator[None, None]


class Pool:
    def __init__(self, make_client: Callable[[], httpx.AsyncClient], size: int) -> None:
        self._make_client = make_client
        self._size = size
        self._shares: dict[asyncio.AbstractEventLoop, _Share] = {}

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[httpx.AsyncClient]:
        """Callers wait here, so that the wait does not count against a call's deadline."""
        async with (await self._share()).turns:
            yield (await self._share()).client  # It may have been closed during the wait.

    async def aclose(self) -> None:
        """Another loop closes its client itself, when it finds the keeper dropped."""
        shares, self._shares = self._shares, {}
        if share := shares.get(asyncio.get_running_loop()):
            await share.keeper.aclose()

    async def _share(self) -> _Share:
        loop = asyncio.get_running_loop()
        if (share := self._shares.get(loop)) is None:
            client = self._make_client()
            share = _Share(client, asyncio.Semaphore(self._size), _keep(client))
            alive = {other: kept for other, kept in self._shares.items() if not other.is_closed()}
            self._shares = alive | {loop: share}
            await anext(share.keeper)
        return share


async def _keep(client: httpx.AsyncClient) -> AsyncGenerator[None, None]:
    """`asyncio.run` finishes suspended generators before it closes its loop, so no socket outlives it."""
    try:
        yield
    finally:
        await client.aclose()
