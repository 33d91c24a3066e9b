"""Notices when a server comes back with another model while a classifier is open."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from ucpof.backends.generation import Generated, Generation, Generator
from ucpof.backends.protocol import Backend, Request
from ucpof.backends.servers.connection import Connection
from ucpof.backends.servers.drift import drifted, probed_labels
from ucpof.errors import BackendError
from ucpof.scoring.logprobs import LabelLogprobs


class Server(Backend, Generator, Protocol):
    """Every server can also write."""


class Watched:
    """Keeps the first prompt that was scored, and scores it again after any sign of a restart.

    Readings are held back until that has passed. The prompt starts as the others do, so it is mostly cached.
    """

    def __init__(self, backend: Server, connection: Connection) -> None:
        self.info, self.tokenizer = backend.info, backend.tokenizer
        self._backend, self._connection = backend, connection
        self._witness: tuple[Request, LabelLogprobs] | None = None
        self._checked = 0
        self._check: asyncio.Task[None] | None = None

    async def score(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        readings = await self._backend.score(requests)
        signs = self._signs()
        if self._witness is None and requests and (candidates := requests[0].candidates):
            few = candidates[: probed_labels(self.info, len(candidates))]
            request = replace(requests[0], prompts=requests[0].prompts[:1], candidates=few, end_token=False)
            self._witness, self._checked = (request, readings[0][0]), signs
        while self._witness and self._checked < signs:
            await asyncio.shield(self._running_check(*self._witness))
        return readings

    async def generate(self, generation: Generation) -> Generated:
        return await self._backend.generate(generation)

    async def aclose(self) -> None:
        check = self._check
        if check and not check.done() and check.get_loop() is asyncio.get_running_loop():
            check.cancel()
            await asyncio.wait([check])
        await self._backend.aclose()

    def _signs(self) -> int:
        """A restart while idle shows only as a new connection. Chat servers bill each check."""
        return self._connection.failures + (self._connection.connects if self.info.exact else 0)

    def _running_check(self, request: Request, before: LabelLogprobs) -> asyncio.Task[None]:
        check = self._check
        if check is None or check.done() or check.get_loop() is not asyncio.get_running_loop():
            check = self._check = asyncio.create_task(self._compare(request, before))
            check.add_done_callback(lambda task: task.cancelled() or task.exception())
        return check

    async def _compare(self, request: Request, before: LabelLogprobs) -> None:
        signs = self._signs()
        [now] = await self._backend.score([request])
        if drifted(self.info, now, [before]):
            raise BackendError(
                f"The server at {self._connection.root} scores differently than it did earlier in this run, "
                "so it now has another model. Serve the earlier one again."
            )
        self._checked = max(self._checked, signs)
