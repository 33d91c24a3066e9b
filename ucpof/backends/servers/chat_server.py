"""What the backends on `/v1/chat/completions` share. They differ in how they read one prompt."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, PositiveInt

from ucpof.backends.generation import Generated, Generation
from ucpof.backends.protocol import ModelInfo, Prompt, Request
from ucpof.backends.servers.connection import Connection
from ucpof.backends.servers.guessing import GuessingTokenizer, safe_messages
from ucpof.backends.servers.replies import NoRouteError, RefusedError, Shape, UnusableError
from ucpof.backends.servers.together import together
from ucpof.backends.servers.writing import Written, write_lines
from ucpof.config.settings import ModelSettings
from ucpof.scoring.logprobs import LabelLogprobs

TRIAL = Prompt((), "", "Say yes.", chat=True)

_UNSTATED_CONTEXT = 8192


class _Loaded(BaseModel):
    name: str
    context_length: PositiveInt


class _Running(BaseModel):
    models: list[_Loaded]


class ChatServer(ABC):
    tokenizer = GuessingTokenizer()

    def __init__(self, connection: Connection, settings: ModelSettings, top_k: int) -> None:
        self._connection, self._settings = connection, settings
        self._limit = "max_tokens"
        self.info = ModelInfo(
            None, None, settings.context or _UNSTATED_CONTEXT, top_k, ("chat",), exact=False
        )

    async def score(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        async def score_one(request: Request) -> tuple[LabelLogprobs, ...]:
            return tuple(await together(self._read(prompt, request) for prompt in request.prompts))

        return await together(map(score_one, requests))

    async def generate(self, generation: Generation) -> Generated:
        prompt, tokens = generation.prompt, generation.max_tokens
        return await write_lines(generation, lambda sampling: self._call(Written, prompt, tokens, sampling))

    async def aclose(self) -> None:
        await self._connection.aclose()

    @abstractmethod
    async def _read(self, prompt: Prompt, request: Request) -> LabelLogprobs: ...

    async def _call(
        self, shape: type[Shape], prompt: Prompt, tokens: int, options: Mapping[str, Any]
    ) -> Shape:
        """Servers differ in what they call the length limit."""
        limit = self._limit
        body = {"model": self._settings.name, "messages": safe_messages(prompt), limit: tokens, **options}
        try:
            return await self._connection.call("/v1/chat/completions", shape, body)
        except RefusedError as error:
            if limit != "max_tokens" or "max_completion_tokens" not in str(error):
                raise
        self._limit = "max_completion_tokens"
        return await self._call(shape, prompt, tokens, options)

    async def _learn_context(self, fingerprint: str | None) -> None:
        """Ollama drops the start of a longer conversation without a word."""
        if fingerprint != "fp_ollama":
            return
        name, given = self._settings.name.lower(), self._settings.context
        with suppress(NoRouteError, UnusableError):
            for loaded in (await self._connection.call("/api/ps", _Running)).models:
                if loaded.name.lower() in (name, f"{name}:latest"):
                    context = loaded.context_length
                    self.info = replace(self.info, context=min(context, given or context))
                    return
