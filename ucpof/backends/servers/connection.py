"""JSON calls to one server, with a bound on how many run, a deadline for each, and retries."""

import asyncio
import json
import logging
import ssl
import time
from collections.abc import Mapping
from typing import Any

import httpx

from ucpof.backends.servers.keys import key_for, server_root
from ucpof.backends.servers.lanes import Lanes
from ucpof.backends.servers.pool import Pool
from ucpof.backends.servers.replies import Shape, interpret, quote
from ucpof.backends.servers.retry import Setback, pause
from ucpof.config.settings import ModelSettings
from ucpof.errors import BackendError, ScoringError

logger = logging.getLogger(__name__)

_LARGEST_REPLY = 64 * 2**20
_CONNECT_SECONDS = 10
# An address at which nothing has ever answered is more likely wrong than restarting.
_FIRST_CONTACT_SECONDS = 2
# A server that is restarting answers 502 or 503. One that keeps answering 500 fails on this request.
MAX_INTERNAL_ERRORS = 8
_WARN_AT_FAILURE = 5
_SECONDS_BETWEEN_WARNINGS = 30


class Connection:
    """`failures` and `connects` count the signs that the server may have been restarted."""

    def __init__(self, settings: ModelSettings) -> None:
        """Blocks while it loads certificates."""
        self.root = server_root(settings.url or "")
        self.failures = self.connects = 0
        self._settings = settings
        self._answered = False
        self._quiet_until = 0.0
        self._headers = {"Content-Type": "application/json"}
        if key := key_for(self.root):
            self._headers["Authorization"] = f"Bearer {key}"
        self._certificates: ssl.SSLContext = httpx.create_ssl_context()
        self._pool = Pool(self._make_client, settings.connections)

    async def call(self, path: str, shape: type[Shape], body: Mapping[str, Any] | None = None) -> Shape:
        """A POST of `body`, or without one a GET."""
        first_failure, failures, internal_errors = None, 0, 0
        while True:
            if not isinstance(outcome := await self._attempt(path, shape, body), Setback):
                return outcome
            failures += 1
            self.failures += outcome.status != 429
            internal_errors += outcome.status == 500
            first_failure = first_failure or time.monotonic()
            spent, wait = time.monotonic() - first_failure, pause(failures, outcome.wait)
            if spent + wait > self._patience(outcome) or internal_errors >= MAX_INTERNAL_ERRORS:
                raise self._give_up(outcome, failures)
            self._report(outcome, failures, wait)
            await asyncio.sleep(wait)

    async def aclose(self) -> None:
        await self._pool.aclose()

    def _make_client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            headers=self._headers,
            transport=Lanes(self.root, self._certificates),
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
            follow_redirects=False,
        )

    async def _attempt(
        self, path: str, shape: type[Shape], body: Mapping[str, Any] | None
    ) -> Shape | Setback:
        async with self._pool.turn() as client:
            method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
            try:
                async with (
                    asyncio.timeout(self._settings.timeout),
                    client.stream(
                        method, self.root + path, content=content, extensions={"trace": self._trace}
                    ) as response,
                ):
                    self._answered = True
                    reply = await self._read(response)
            except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
                return Setback(f"cannot be reached ({quote(str(error)) or 'no answer'})", unreachable=True)
            except httpx.RequestError as error:
                return Setback(f"lost the connection ({type(error).__name__})")
            except TimeoutError:
                return Setback(f"gave no answer within model.timeout, {self._settings.timeout:g} seconds")
        return interpret(self.root, response, reply, shape)

    async def _read(self, response: httpx.Response) -> bytes:
        reply = bytearray()
        async for chunk in response.aiter_bytes():
            reply += chunk
            if len(reply) > _LARGEST_REPLY:
                raise BackendError(f"{self.root} sent a reply of over {_LARGEST_REPLY // 2**20} MiB.")
        return bytes(reply)

    async def _trace(self, event: str, _: object) -> None:
        self.connects += event == "connection.connect_tcp.complete"

    def _patience(self, setback: Setback) -> float:
        seconds = self._settings.retry_seconds
        return min(seconds, _FIRST_CONTACT_SECONDS) if setback.unreachable and not self._answered else seconds

    def _report(self, setback: Setback, failures: int, wait: float) -> None:
        level = logging.DEBUG
        lasting = failures >= _WARN_AT_FAILURE or wait > _SECONDS_BETWEEN_WARNINGS
        if lasting and self._answered and time.monotonic() > self._quiet_until:
            level, self._quiet_until = logging.WARNING, time.monotonic() + _SECONDS_BETWEEN_WARNINGS
        logger.log(level, "The server at %s %s. Trying again in %.1f s.", self.root, setback.reason, wait)

    def _give_up(self, setback: Setback, failures: int) -> BackendError | ScoringError:
        told = f"The server at {self.root} {setback.reason}"
        if setback.unreachable and not self._answered:
            return BackendError(f"{told}. Start it, or set model.url to its address.")
        if setback.wait:
            told += f" and asked for a wait of {setback.wait:.0f} seconds"
        told += f". Gave up after {failures} {'try' if failures == 1 else 'tries'}"
        if setback.status == 500:
            return ScoringError(f"{told}. See the server's log.")
        return BackendError(f"{told}. Check the server, or raise model.retry_seconds.")
