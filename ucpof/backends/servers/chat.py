"""What the backends on the chat route share. They differ in how they score one prompt."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, PositiveInt

from ucpof.backends.generation import Generated, Generation
from ucpof.backends.protocol import ModelInfo, Prompt, Request
from ucpof.backends.servers.approximate_tokenizer import ApproximateTokenizer, safe_messages
from ucpof.backends.servers.base import ServerBackend
from ucpof.backends.servers.completions import Completion, generate_lines
from ucpof.backends.servers.connection import Connection, gather_or_cancel
from ucpof.backends.servers.replies import NoRouteError, RefusedError, UnusableError
from ucpof.config.settings import ModelSettings
from ucpof.errors import ScoringError
from ucpof.scoring.logprobs import LabelLogprobs

TRIAL = Prompt((), "", "Say yes.", chat=True)

_DEFAULT_CONTEXT = 8192


class _Loaded(BaseModel):
    name: str
    context_length: PositiveInt


class _Running(BaseModel):
    models: list[_Loaded]


class ChatBackend(ServerBackend):
    tokenizer = ApproximateTokenizer()

    def __init__(self, connection: Connection, settings: ModelSettings, top_k: int) -> None:
        info = ModelInfo(None, None, settings.context or _DEFAULT_CONTEXT, top_k, ("chat",), exact=False)
        super().__init__(connection, settings.name, info)
        self._given_context, self._limit = settings.context, "max_tokens"

    async def generate(self, generation: Generation) -> Generated:
        prompt, tokens = generation.prompt, generation.max_tokens
        return await generate_lines(generation, lambda sampling: self._call(prompt, tokens, sampling))

    async def _score_all(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        async def score(request: Request) -> tuple[LabelLogprobs, ...]:
            return tuple(await gather_or_cancel(self._score(prompt, request) for prompt in request.prompts))

        return await gather_or_cancel(map(score, requests))

    @abstractmethod
    async def _score(self, prompt: Prompt, request: Request) -> LabelLogprobs: ...

    def _check_length(self, tokens: int) -> None:
        if tokens > self.info.context:
            raise ScoringError(f"The prompt has about {tokens} tokens; the server takes {self.info.context}.")

    async def _call(self, prompt: Prompt, tokens: int, options: Mapping[str, Any]) -> Completion:
        """Servers differ in what they call the length limit."""
        limit = self._limit
        body = {"model": self._model, "messages": safe_messages(prompt), limit: tokens, **options}
        try:
            return await self._connection.call("/v1/chat/completions", Completion, body)
        except RefusedError as error:
            if limit != "max_tokens" or "max_completion_tokens" not in str(error):
                raise
        self._limit = "max_completion_tokens"
        return await self._call(prompt, tokens, options)

    async def _learn_context(self, fingerprint: str | None) -> None:
        """Ollama drops the start of a longer conversation without a word."""
        if fingerprint != "fp_ollama":
            return
        name, given = self._model.lower(), self._given_context
        with suppress(NoRouteError, UnusableError):
            for loaded in (await self._connection.call("/api/ps", _Running)).models:
                if loaded.name.lower() in (name, f"{name}:latest"):
                    context = loaded.context_length
                    self.info = replace(self.info, context=min(context, given or context))
                    return
