"""What every server backend does: notice when the server comes back with another model."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from ucpof.errors import BackendError
from ucpof.llm.backends.protocol import ModelInfo, Request
from ucpof.llm.backends.servers.connection import Connection
from ucpof.llm.backends.servers.drift import drifted, probed_labels
from ucpof.scoring.logprobs import LabelLogprobs


class ServerBackend(ABC):
    """Keeps the first prompt as a canary, and scores it again after any sign of a restart.

    Results are held back until that has passed. The canary starts as the others do, so it is mostly cached.
    """

    def __init__(self, connection: Connection, model: str, info: ModelInfo) -> None:
        self._connection, self._model, self.info = connection, model, info
        self._canary: tuple[Request, LabelLogprobs] | None = None
        self._checked = 0
        self._check: asyncio.Task[None] | None = None

    async def score(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        results = await self._score_all(requests)
        signs = self._restart_signs()
        if self._canary is None and requests and (candidates := requests[0].candidates):
            few = candidates[: probed_labels(self.info, len(candidates))]
            request = replace(requests[0], prompts=requests[0].prompts[:1], candidates=few, end_token=False)
            self._canary, self._checked = (request, results[0][0]), signs
        while self._canary and self._checked < signs:
            await asyncio.shield(self._running_check(*self._canary))
        return results

    async def aclose(self) -> None:
        check = self._check
        if check and not check.done() and check.get_loop() is asyncio.get_running_loop():
            check.cancel()
            await asyncio.wait([check])
        await self._connection.aclose()

    @abstractmethod
    async def _score_all(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]: ...

    def _restart_signs(self) -> int:
        """A restart while idle shows only as a new connection. Chat servers bill each check."""
        return self._connection.failures + (self._connection.connects if self.info.exact else 0)

    def _running_check(self, request: Request, before: LabelLogprobs) -> asyncio.Task[None]:
        check = self._check
        if check is None or check.done() or check.get_loop() is not asyncio.get_running_loop():
            check = self._check = asyncio.create_task(self._compare(request, before))
            check.add_done_callback(lambda task: task.cancelled() or task.exception())
        return check

    async def _compare(self, request: Request, before: LabelLogprobs) -> None:
        signs = self._restart_signs()
        [now] = await self._score_all([request])
        if drifted(self.info, now, [before]):
            raise BackendError(
                f"The server at {self._connection.root} scores differently than it did earlier in this run, "
                "so it now has another model. Serve the earlier one again."
            )
        self._checked = max(self._checked, signs)
