"""What the backends on the chat route share. They differ in how they score one prompt."""

import asyncio
import hashlib
import json
import logging
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from pydantic import BaseModel, PositiveInt

from ucpof.config.settings import ModelSettings
from ucpof.errors import ScoringError
from ucpof.llm.backends.protocol import Generation, ModelInfo, Prompt, Request
from ucpof.llm.backends.servers.approximate_tokenizer import ApproximateTokenizer, safe_messages
from ucpof.llm.backends.servers.base import Completion, ServerBackend
from ucpof.llm.backends.servers.connection import Connection
from ucpof.llm.backends.servers.replies import ForbiddenError, NoRouteError, RefusedError, UnusableError
from ucpof.model.cache import cache_folder
from ucpof.model.reply_cache import ReplyCache
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.system.concurrency import gather_or_cancel

logger = logging.getLogger(__name__)

TRIAL = Prompt((), "", "Say yes.", chat=True)

_DEFAULT_CONTEXT = 8192
MAX_THINKING_TOKENS = 4096
# Saying nothing, and then how Ollama and OpenAI, or llama.cpp, vLLM and SGLang, are told not to think.
_NO_THINKING: tuple[dict[str, Any], ...] = (
    {},
    {"reasoning_effort": "none"},
    {"chat_template_kwargs": {"enable_thinking": False}},
)


class ThinkingError(ScoringError):
    """The model's thinking took the place of its answer."""


class _Loaded(BaseModel):
    name: str
    context_length: PositiveInt


class _Running(BaseModel):
    models: list[_Loaded]


class ChatBackend(ServerBackend):
    tokenizer = ApproximateTokenizer()

    def __init__(self, connection: Connection, settings: ModelSettings) -> None:
        info = ModelInfo(None, None, settings.context or _DEFAULT_CONTEXT, 2, ("chat",), exact=False)
        super().__init__(connection, settings.name, info)
        self._settings, self._limit = settings, "max_tokens"
        self._overrides: dict[str, Any] = {}  # Of every call's options. None leaves one out.
        self._may_think = False
        self._cache, self._served = ReplyCache(cache_folder()), ""

    @classmethod
    async def open(cls, connection: Connection, settings: ModelSettings) -> Self:
        backend = cls(connection, settings)
        trial = await backend._negotiate()
        backend._served = trial.model or ""  # The version behind an alias, or the file that was loaded.
        await backend._learn_context(trial.system_fingerprint)
        if backend.info.has_logprobs and (backend._may_think or "temperature" in backend._overrides):
            backend.info = replace(backend.info, repeatable=False)
            logger.warning(
                "%s always samples or thinks, so its answers can vary, and a change of model goes unnoticed.",
                settings.name,
            )
        return backend

    async def write(self, prompt: Prompt, tokens: int, sources: Sequence[str]) -> list[str]:
        """The whole lines of one answer. `sources` are as in `ReplyCache.write`."""
        reply = await self._call(prompt, tokens, {}, sources)
        return reply.answer.splitlines()[: -1 if reply.finish_reason == "length" else None]

    async def _sample(self, generation: Generation, samplings: list[dict[str, int]]) -> list[Completion]:
        prompt, tokens = generation.prompt, generation.max_tokens
        return await gather_or_cancel(self._call(prompt, tokens, sampling) for sampling in samplings)

    async def _score_all(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        async def score(request: Request) -> tuple[LabelLogprobs, ...]:
            return tuple(await gather_or_cancel(self._score(prompt, request) for prompt in request.prompts))

        return await gather_or_cancel(map(score, requests))

    @abstractmethod
    async def _score(self, prompt: Prompt, request: Request) -> LabelLogprobs: ...

    @abstractmethod
    async def _trial(self) -> Completion: ...

    async def _negotiate(self) -> Completion:
        """Finds the fewest overrides under which the server takes a trial, and its model does not think."""
        errors: list[Exception] = []
        for sampling in ({}, {"temperature": None}):
            if errors and not any("temperature" in str(error) for error in errors):
                break
            errors = []
            for switch in _NO_THINKING:
                self._overrides = sampling | switch
                try:
                    return await self._trial()
                except (RefusedError, ForbiddenError, ThinkingError) as error:
                    errors.append(error)
            self._overrides = sampling
        raise errors[0]

    async def _negotiate_or_let_think(self) -> Completion:
        """A model that cannot be kept from thinking is given room for it."""
        try:
            reply = await ChatBackend._negotiate(self)
        except (ThinkingError, RefusedError):  # OpenAI may refuse a call whose tokens ran out in thinking.
            self._may_think = True
            return await self._trial()
        # A model that takes no temperature is a reasoning model, though the trial may not make it think.
        self._may_think = "temperature" in self._overrides
        return reply

    def _check_length(self, tokens: int) -> None:
        if tokens > self.info.context:
            raise ScoringError(f"The prompt has about {tokens} tokens; the server takes {self.info.context}.")

    async def _call(
        self, prompt: Prompt, tokens: int, options: Mapping[str, Any], sources: Sequence[str] = ()
    ) -> Completion:
        """The reply may be kept if it has `sources`."""
        bill = self._connection.bill
        if not (bill.keeps_replies and any(sources)):
            return await self._pay_for(prompt, tokens, options)
        asked = self._connection.root, self._model, self._served, prompt.messages(), options
        key = hashlib.sha256(json.dumps(asked).encode()).digest()
        if kept := await asyncio.to_thread(self._cache.read, key):
            with suppress(ValueError):
                reply = Completion.model_validate(json.loads(kept))
                bill.charge(reused=True)
                return reply
        reply = await self._pay_for(prompt, tokens, options)
        # A fit that is stopped now must still keep what it has paid for.
        await asyncio.shield(
            asyncio.to_thread(self._cache.write, key, json.dumps(reply.essentials()), sources)
        )
        return reply

    async def _pay_for(self, prompt: Prompt, tokens: int, options: Mapping[str, Any]) -> Completion:
        limit, room = self._limit, min(self.info.context // 2, MAX_THINKING_TOKENS) if self._may_think else 0
        body = {"model": self._model, "messages": safe_messages(prompt), limit: tokens + room}
        body |= {key: value for key, value in {**options, **self._overrides}.items() if value is not None}
        try:
            reply = await self._connection.call_api("/chat/completions", Completion, body)
        except RefusedError as error:
            if limit != "max_tokens" or "max_completion_tokens" not in str(error):
                raise
            self._limit = "max_completion_tokens"  # Servers differ in what they call it.
            return await self._pay_for(prompt, tokens, options)
        bill = self._connection.bill
        bill.input_tokens += reply.prompt_tokens
        bill.cached_tokens += reply.cached_tokens or 0
        bill.output_tokens += reply.billed - reply.prompt_tokens
        if reply.unanswered if self._may_think else reply.shows_thinking:
            other = ", or fit with the chat preset" * (self._settings.backend == "chat" and not room)
            raise ThinkingError(
                f"{self._model} at {self._connection.root} spent its {tokens + room} tokens on thinking, and "
                f"not on an answer. Choose a model that does not think{other}."
            )
        return reply

    async def _learn_context(self, fingerprint: str | None) -> None:
        """Ollama drops the start of a longer conversation without a word."""
        if fingerprint != "fp_ollama":
            return
        name, given = self._model.lower(), self._settings.context
        with suppress(NoRouteError, UnusableError):
            for loaded in (await self._connection.call("/api/ps", _Running)).models:
                if loaded.name.lower() in (name, f"{name}:latest"):
                    context = loaded.context_length
                    self.info = replace(self.info, context=min(context, given or context))
                    return
