"""JSON calls to one server, with a bound on how many run, a deadline for each, and retries."""

import asyncio
import json
import logging
import random
import re
import time
from collections.abc import Coroutine, Iterable, Mapping
from typing import Any, TypeVar

import httpx

from ucpof.config.settings import ModelSettings
from ucpof.errors import BackendError, ScoringError
from ucpof.llm.backends.servers.keys import key_for, server_root
from ucpof.llm.backends.servers.pool import ConnectionPool
from ucpof.llm.backends.servers.replies import NoRouteError, RetryableFailure, Shape, interpret, quote

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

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


class Connection:
    """A client of one server. `failures` and `connects` count the signs that it may have restarted."""

    def __init__(self, settings: ModelSettings) -> None:
        """Blocks while it loads certificates."""
        self.root = server_root(settings.url or "")
        self.failures = self.connects = 0
        self._settings = settings
        self._prefixes = _api_prefixes(settings.url or "")
        self._answered = False
        self._quiet_until = 0.0
        headers = {"Content-Type": "application/json"}
        if key := key_for(self.root):
            headers["Authorization"] = f"Bearer {key}"
        self._pool = ConnectionPool(self.root, headers, settings.connections)

    async def call(self, path: str, shape: type[Shape], body: Mapping[str, Any] | None = None) -> Shape:
        """A POST of `body`, or without one a GET."""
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
        async with self._pool.acquire() as client:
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
                return RetryableFailure(
                    f"cannot be reached ({quote(str(error)) or 'no answer'})", unreachable=True
                )
            except httpx.RequestError as error:
                return RetryableFailure(f"lost the connection ({type(error).__name__})")
            except TimeoutError:
                return RetryableFailure(
                    f"gave no answer within model.timeout, {self._settings.timeout:g} seconds"
                )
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
            return BackendError(f"{message}. Start it, or set model.url to its address.")
        if failure.wait:
            message += f" and asked for a wait of {failure.wait:.0f} seconds"
        message += f". Gave up after {failures} {'try' if failures == 1 else 'tries'}"
        if failure.status == 500:
            return ScoringError(f"{message}. See the server's log.")
        return BackendError(f"{message}. Check the server, or raise model.retry_seconds.")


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


async def gather_or_cancel(calls: Iterable[Coroutine[Any, Any, Result]]) -> list[Result]:
    """Leaves no call running when one fails. Unlike a task group, it raises that error as it is."""
    tasks = [asyncio.create_task(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
