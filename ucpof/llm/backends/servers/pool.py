"""The connection pool for one server.

httpx's own pool polls all its sockets twice a request. With a few dozen open, that takes longer than the
rest of a call. So here each connection has an httpx client to itself, and the idle clients are a stack.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from http.cookiejar import CookieJar
from urllib.request import getproxies, proxy_bypass

import httpx

from ucpof.errors import BackendError

# Servers drop a connection after five idle seconds, so it is given up before that.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=1, keepalive_expiry=4)
_TIMEOUT = httpx.Timeout(None, connect=10)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class _Clients:
    """Those of one event loop, since a socket serves only the loop that opened it."""

    def __init__(self, size: int) -> None:
        self.turns = asyncio.Semaphore(size)
        self.all: list[httpx.AsyncClient] = []
        self.idle: list[httpx.AsyncClient] = []
        self.closer = _close_at_exit(self.all)


class ConnectionPool:
    def __init__(self, root: str, headers: Mapping[str, str], size: int) -> None:
        self._headers, self._size, self._proxy = headers, size, proxy_for(httpx.URL(root))
        self._certificates, self._cookies = httpx.create_ssl_context(), CookieJar()
        self._loops: dict[asyncio.AbstractEventLoop, _Clients] = {}

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[httpx.AsyncClient]:
        """Callers wait here, so that the wait does not count against a call's deadline."""
        async with (await self._clients()).turns:
            clients = await self._clients()  # The pool may have been closed during the wait.
            if not clients.idle:
                clients.all.append(self._new_client())
            client = clients.idle.pop() if clients.idle else clients.all[-1]
            try:
                yield client
            finally:
                clients.idle.append(client)

    async def aclose(self) -> None:
        """Another loop closes its clients itself, when it finds their `closer` dropped."""
        loops, self._loops = self._loops, {}
        if clients := loops.get(asyncio.get_running_loop()):
            await clients.closer.aclose()

    async def _clients(self) -> _Clients:
        loop = asyncio.get_running_loop()
        if (clients := self._loops.get(loop)) is None:
            alive = {other: kept for other, kept in self._loops.items() if not other.is_closed()}
            self._loops = alive | {loop: (clients := _Clients(self._size))}
            await anext(clients.closer)
        return clients

    def _new_client(self) -> httpx.AsyncClient:
        with suppress(ImportError, ValueError, httpx.InvalidURL):  # These would show the proxy's password.
            transport = httpx.AsyncHTTPTransport(verify=self._certificates, limits=_LIMITS, proxy=self._proxy)
            return httpx.AsyncClient(
                headers=self._headers, cookies=self._cookies, transport=transport, timeout=_TIMEOUT
            )
        raise BackendError(
            "The proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY cannot be used. Unset or fix it."
        )


def proxy_for(url: httpx.URL) -> str | None:
    """httpx reads the environment only for its own pool. No proxy can reach this machine's loopback."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or url.host in _LOOPBACK or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _close_at_exit(clients: list[httpx.AsyncClient]) -> AsyncGenerator[None, None]:
    """`asyncio.run` finishes suspended generators before it closes its loop, so no socket outlives it."""
    try:
        yield
    finally:
        for client in clients:
            await client.aclose()
