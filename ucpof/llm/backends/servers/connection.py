"""JSON calls to one server, with a bound on how many run, a deadline for each, and retries."""

import asyncio
import json
import logging
import random
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from http.cookiejar import CookieJar
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx

from ucpof.config.settings import ModelSettings
from ucpof.errors import BackendError, ScoringError, ServerDownError
from ucpof.llm.backends.servers.keys import check_named, key_for, server_root
from ucpof.llm.backends.servers.replies import NoRouteError, RetryableFailure, Shape, interpret, quote
from ucpof.system import outage
from ucpof.system.bill import Bill

logger = logging.getLogger(__name__)

MAX_REPLY_BYTES = 64 * 2**20
MIN_BACKOFF, MAX_BACKOFF = 0.1, 10.0
# An address at which nothing has ever answered is more likely wrong than restarting.
_FIRST_CONTACT_SECONDS = 2
# A server that is restarting answers 502 or 503. One that keeps answering 500 fails on this request.
MAX_INTERNAL_ERRORS = 8
_WARN_AT_FAILURE = 5
_SECONDS_BETWEEN_WARNINGS = 30
# Its own generator: a seeded global one would make all workers come back together.
_JITTER = random.Random()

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
    """Each connection has an httpx client to itself, and the idle clients are a stack.

    httpx's own pool polls all its sockets twice a request, which with a few dozen outlasts the call.
    """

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
        raise BackendError("Cannot use the proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY. Unset or fix it.")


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


class Connection:
    """A client of one server. `failures` and `connects` count the signs that it may have restarted."""

    def __init__(self, settings: ModelSettings) -> None:
        """Blocks while it loads certificates."""
        check_named(settings.url or "")
        self.root = server_root(settings.url or "")
        self.failures = self.connects = 0
        self._settings, self.bill = settings, Bill.current()
        self._prefixes = _api_prefixes(settings.url or "")
        self._answered = False
        self._quiet_until = 0.0
        headers = {"Content-Type": "application/json"}
        if key := key_for(self.root):
            headers["Authorization"] = f"Bearer {key}"
        self._pool = ConnectionPool(self.root, headers, settings.connections)

    async def call(self, path: str, shape: type[Shape], body: Mapping[str, Any] | None = None) -> Shape:
        """A POST of `body`, or without one a GET."""
        if body is not None:
            self.bill.charge()
        first_failure, failures, internal_errors = None, 0, 0
        while True:
            if not isinstance(outcome := await self._attempt(path, shape, body), RetryableFailure):
                return outcome
            failures += 1
            self.failures += outcome.status != 429
            internal_errors += outcome.status == 500
            first_failure = first_failure or time.monotonic()
            elapsed, wait = time.monotonic() - first_failure, backoff(failures, outcome.wait)
            if elapsed + wait > self._retry_seconds(outcome) or internal_errors >= MAX_INTERNAL_ERRORS:
                raise self._give_up(outcome, failures)
            self._log_retry(outcome, failures, wait)
            await asyncio.sleep(wait)

    async def call_api(self, route: str, shape: type[Shape], body: Mapping[str, Any] | None = None) -> Shape:
        """Calls one of OpenAI's routes, such as `/models`, under the first prefix that has it."""
        errors = []
        for prefix in self._prefixes:
            try:
                reply = await self.call(prefix + route, shape, body)
            except NoRouteError as error:
                errors.append(error)
            else:
                self._prefixes = (prefix,)
                return reply
        raise errors[0]

    async def aclose(self) -> None:
        await self._pool.aclose()

    async def _attempt(
        self, path: str, shape: type[Shape], body: Mapping[str, Any] | None
    ) -> Shape | RetryableFailure:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        seconds, extensions = self._settings.timeout, {"trace": self._trace}
        try:
            async with (
                self._pool.acquire() as client,
                asyncio.timeout(seconds),
                client.stream(method, self.root + path, content=content, extensions=extensions) as response,
            ):
                self._answered = True
                reply = await self._read(response)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            cause = quote(str(error)) or "no answer"
            return RetryableFailure(f"cannot be reached ({cause})", unreachable=True)
        except httpx.RequestError as error:
            return RetryableFailure(f"lost the connection ({type(error).__name__})")
        except TimeoutError:
            return RetryableFailure(f"gave no answer within model.timeout, {seconds:g} seconds")
        return interpret(self.root, response, reply, shape)

    async def _read(self, response: httpx.Response) -> str:
        reply = bytearray()
        async for chunk in response.aiter_bytes():
            reply += chunk
            if len(reply) > MAX_REPLY_BYTES:
                raise BackendError(f"{self.root} sent a reply of over {MAX_REPLY_BYTES // 2**20} MiB.")
        return reply.decode(errors="replace")

    async def _trace(self, event: str, _: object) -> None:
        self.connects += event == "connection.connect_tcp.complete"

    def _retry_seconds(self, failure: RetryableFailure) -> float:
        seconds = self._settings.retry_seconds
        if outage.hurried.get() and failure.status != 429:
            seconds = min(seconds, outage.RETRY_SECONDS)
        return min(seconds, _FIRST_CONTACT_SECONDS) if failure.unreachable and not self._answered else seconds

    def _log_retry(self, failure: RetryableFailure, failures: int, wait: float) -> None:
        level = logging.DEBUG
        lasting = failures >= _WARN_AT_FAILURE or wait > _SECONDS_BETWEEN_WARNINGS
        if lasting and self._answered and time.monotonic() > self._quiet_until:
            level, self._quiet_until = logging.WARNING, time.monotonic() + _SECONDS_BETWEEN_WARNINGS
        logger.log(level, "The server at %s %s. Trying again in %.1f s.", self.root, failure.reason, wait)

    def _give_up(self, failure: RetryableFailure, failures: int) -> BackendError | ScoringError:
        message = f"The server at {self.root} {failure.reason}"
        if failure.unreachable and not self._answered:
            return ServerDownError(f"{message}. Start it, or set model.url to its address.")
        if failure.wait:
            message += f" and asked for a wait of {failure.wait:.0f} seconds"
        message += f". Gave up after {failures} {'try' if failures == 1 else 'tries'}"
        if failure.status == 500:
            return ScoringError(f"{message}. See the server's log.")
        return ServerDownError(f"{message}. Check the server, or raise model.retry_seconds.")


def _api_prefixes(url: str) -> tuple[str, ...]:
    """Where OpenAI's routes may lie under the root, likeliest first. `/v1beta/openai` needs no `/v1`."""
    path = httpx.URL(url).path.rstrip("/")
    if not path or path.endswith("/v1"):
        return ("/v1",)
    return ("", "/v1") if re.search(r"/v\d", path) else ("/v1", "")


def backoff(failures: int, asked: float) -> float:
    """What the server asked for, plus half to all of a time that doubles with each failure."""
    longest = min(MIN_BACKOFF * 2.0 ** min(failures - 1, 20), MAX_BACKOFF)
    return asked + _JITTER.uniform(longest / 2, longest)
