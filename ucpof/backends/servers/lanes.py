"""A pool of connections whose cost for each request does not grow with their number.

httpx's own pool polls all its sockets twice a request, and hands every waiting request the same idle
connection. With a few dozen open, that takes longer than the rest of a call. So here each connection has a
pool to itself, a lane, and the idle lanes are a stack.
"""

import ssl
from collections.abc import AsyncIterator, Callable
from typing import cast
from urllib.request import getproxies, proxy_bypass

import httpx

from ucpof.errors import BackendError

# Servers drop a connection after five idle seconds, so it is given up before that.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=1, keepalive_expiry=4)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Lanes(httpx.AsyncBaseTransport):
    """For one server. It opens as many lanes as there are requests at once, so its caller bounds those."""

    def __init__(self, root: str, certificates: ssl.SSLContext) -> None:
        self._certificates, self._proxy = certificates, proxy_for(httpx.URL(root))
        self._all: list[httpx.AsyncHTTPTransport] = []
        self._idle = [self._open()]

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        lane = self._idle.pop() if self._idle else self._open()
        try:
            response = await lane.handle_async_request(request)
        except BaseException:
            self._idle.append(lane)
            raise
        response.stream = _Body(cast(httpx.AsyncByteStream, response.stream), lambda: self._idle.append(lane))
        return response

    async def aclose(self) -> None:
        for lane in self._all:
            await lane.aclose()

    def _open(self) -> httpx.AsyncHTTPTransport:
        try:
            lane = httpx.AsyncHTTPTransport(verify=self._certificates, limits=_LIMITS, proxy=self._proxy)
        except (ImportError, ValueError, httpx.InvalidURL):
            pass  # The error would show the proxy's password.
        else:
            self._all.append(lane)
            return lane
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


class _Body(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, on_close: Callable[[], None]) -> None:
        self._stream, self._on_close = stream, on_close

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._stream)

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            self._on_close()
