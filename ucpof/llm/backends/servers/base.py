"""What every server backend does: generate, and notice when the server comes back with another model."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field, NonNegativeInt

from ucpof.errors import BackendError
from ucpof.llm.backends.protocol import Generated, Generation, ModelInfo, Request, opening_line
from ucpof.llm.backends.servers.connection import Connection
from ucpof.llm.backends.servers.drift import drifted, probed_labels
from ucpof.llm.backends.servers.replies import AnyLogProbability, LogProbability
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.system.concurrency import SharedTask

_THINKING = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)


class _Token(BaseModel):
    token: str
    logprob: AnyLogProbability
    utf8: list[Annotated[int, Field(ge=0, le=255)]] | None = Field(None, alias="bytes")

    def as_bytes(self) -> bytes:
        return bytes(self.utf8) if self.utf8 else self.token.encode(errors="replace")


class _Generated(_Token):
    logprob: LogProbability
    top_logprobs: list[_Token]


def _in_choice(*path: str) -> AliasPath:
    return AliasPath("choices", 0, *path)


class Completion(BaseModel):
    """The reply of OpenAI's completion routes."""

    choices: tuple[dict[str, Any]]
    text: str | None = Field(
        None, validation_alias=AliasChoices(_in_choice("message", "content"), _in_choice("text"))
    )
    generated: list[_Generated] | None = Field(None, validation_alias=_in_choice("logprobs", "content"))
    finish_reason: str | None = Field(None, validation_alias=_in_choice("finish_reason"))
    prompt_tokens: NonNegativeInt = Field(0, validation_alias=AliasPath("usage", "prompt_tokens"))
    tokens: NonNegativeInt = Field(0, validation_alias=AliasPath("usage", "total_tokens"))
    output_tokens: NonNegativeInt = Field(0, validation_alias=AliasPath("usage", "completion_tokens"))
    cached_tokens: NonNegativeInt | None = Field(
        None, validation_alias=AliasPath("usage", "prompt_tokens_details", "cached_tokens")
    )
    model: str | None = None
    system_fingerprint: str | None = None
    reasoning: Any = Field(None, validation_alias=_in_choice("message", "reasoning"))
    reasoning_content: Any = Field(None, validation_alias=_in_choice("message", "reasoning_content"))
    reasoning_tokens: Any = Field(
        None, validation_alias=AliasPath("usage", "completion_tokens_details", "reasoning_tokens")
    )

    @property
    def answer(self) -> str:
        """The text after any thinking, which a server without a reasoning parser leaves in it."""
        return _THINKING.sub("", self.text or "")

    @property
    def billed(self) -> int:
        """Some servers leave the total out, and some count thinking only there."""
        return max(self.tokens, self.prompt_tokens + self.output_tokens)

    def essentials(self) -> dict[str, Any]:
        """As a reply without any thinking, which may quote the prompt."""
        choice = {"message": {"content": self.answer}, "finish_reason": self.finish_reason}
        return {
            "choices": [choice | {"logprobs": self.choices[0].get("logprobs")}],
            "usage": {"prompt_tokens": self.prompt_tokens, "total_tokens": self.billed},
        }

    @property
    def unanswered(self) -> bool:
        """Every token went on something else than the answer."""
        return self.finish_reason == "length" and not self.answer

    @property
    def shows_thinking(self) -> bool:
        apart = self.reasoning or self.reasoning_content or self.reasoning_tokens
        return bool(apart or _THINKING.match(self.text or "")) or self.unanswered


class ServerBackend(ABC):
    """Keeps the first prompt as a canary, and scores it again after any sign of a restart.

    Results are held back until that has passed. The canary starts as the others do, so it is mostly cached.
    """

    def __init__(self, connection: Connection, model: str, info: ModelInfo) -> None:
        self._connection, self._model, self.info = connection, model, info
        self._canary: tuple[Request, LabelLogprobs] | None = None
        self._checked = 0
        self._check = SharedTask()

    async def score(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        results = await self._score_all(requests)
        signs = self._restart_signs()
        can_compare = self.info.has_logprobs and self.info.repeatable
        if self._canary is None and can_compare and requests and (candidates := requests[0].candidates):
            few = candidates[: probed_labels(self.info, len(candidates))]
            request = replace(requests[0], prompts=requests[0].prompts[:1], candidates=few)
            request = replace(request, end_token=False, source="")
            self._canary, self._checked = (request, results[0][0]), signs
        while self._canary and self._checked < signs:
            await self._check.join(partial(self._compare, *self._canary))
        return results

    async def generate(self, generation: Generation) -> Generated:
        seed, count = generation.seed, generation.count
        samplings = [
            {"temperature": 0} if seed is None else {"temperature": 1, "seed": (seed * count + line) % 2**31}
            for line in range(count)
        ]
        replies = await self._sample(generation, samplings)
        lines = tuple(opening_line(reply.answer) for reply in replies)
        return Generated(lines, sum(reply.tokens for reply in replies))

    async def aclose(self) -> None:
        if check := self._check.running():
            check.cancel()
            await asyncio.wait([check])
        await self._connection.aclose()

    @abstractmethod
    async def _score_all(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]: ...

    @abstractmethod
    async def _sample(self, generation: Generation, samplings: list[dict[str, int]]) -> list[Completion]:
        """One call for each line's sampling options."""

    def _restart_signs(self) -> int:
        """A restart while idle shows only as a new connection. Chat servers bill each check."""
        return self._connection.failures + (self._connection.connects if self.info.exact else 0)

    async def _compare(self, request: Request, before: LabelLogprobs) -> None:
        signs = self._restart_signs()
        [now] = await self._score_all([request])
        if drifted(self.info, now, [before]):
            raise BackendError(
                f"The server at {self._connection.root} scores differently than it did earlier in this run, "
                "so it now has another model. Serve the earlier one again."
            )
        self._checked = max(self._checked, signs)
