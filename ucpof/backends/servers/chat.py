"""OpenAI, Ollama and others, through `/v1/chat/completions`. Label scores are estimates."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from ucpof.backends.generation import Generated, Generation
from ucpof.backends.protocol import ModelInfo, Prompt, Request
from ucpof.backends.servers.connection import Connection
from ucpof.backends.servers.guessing import GuessingTokenizer, guess, safe_messages
from ucpof.backends.servers.replies import (
    AnyLogProbability,
    LogProbability,
    NoRouteError,
    RefusedError,
    UnusableError,
    is_log_probability,
)
from ucpof.backends.servers.spelling import Step, estimate
from ucpof.backends.servers.together import together
from ucpof.backends.servers.writing import ChatWriter
from ucpof.config.model import ModelSettings
from ucpof.errors import ScoringError
from ucpof.scoring.reading import Reading

_MOST_LISTED, _FEWEST_LISTED = 20, 5
UNSTATED_CONTEXT = 8192
_LEAD_IN_TOKENS = 4
_TRIAL = Prompt((), "", "Say yes.", chat=True)


class _Token(BaseModel):
    token: str
    logprob: AnyLogProbability
    utf8: list[Annotated[int, Field(ge=0, le=255)]] | None = Field(None, alias="bytes")

    def spelling(self) -> bytes:
        return bytes(self.utf8) if self.utf8 else self.token.encode(errors="replace")


class _Generated(_Token):
    logprob: LogProbability
    top_logprobs: list[_Token]


class _Values(BaseModel):
    content: list[_Generated] | None = None


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message | None = None
    logprobs: _Values | None = None
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt = 0


class _Reply(BaseModel):
    choices: tuple[_Choice]
    usage: _Usage | None = None
    system_fingerprint: str | None = None


class _Loaded(BaseModel):
    name: str
    context_length: PositiveInt


class _Running(BaseModel):
    models: list[_Loaded]


class ChatBackend:
    tokenizer = GuessingTokenizer()

    def __init__(self, connection: Connection, settings: ModelSettings) -> None:
        self._connection, self._model = connection, settings.name
        self._limit, self._writer = "max_tokens", ChatWriter(connection, settings.name)
        top_k, context = min(settings.top_k, _MOST_LISTED), settings.context or UNSTATED_CONTEXT
        self.info = ModelInfo(None, None, context, top_k, ("chat",), exact=False)

    @classmethod
    async def open(cls, connection: Connection, settings: ModelSettings) -> Self:
        backend = cls(connection, settings)
        reply = await backend._negotiate()
        backend._steps(reply)
        if reply.system_fingerprint == "fp_ollama" and (
            context := await ollama_context(connection, settings.name)
        ):
            backend.info = replace(backend.info, context=min(context, settings.context or context))
        return backend

    async def score(self, requests: Sequence[Request]) -> list[tuple[Reading, ...]]:
        async def score_one(request: Request) -> tuple[Reading, ...]:
            return tuple(await together(self._read(prompt, request) for prompt in request.prompts))

        return await together(map(score_one, requests))

    async def generate(self, generation: Generation) -> Generated:
        return await self._writer.generate(generation)

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _read(self, prompt: Prompt, request: Request) -> Reading:
        room, guessed = max(map(guess, request.candidates), default=0), await self.tokenizer.count(prompt)
        if guessed + room > self.info.context:
            raise ScoringError(
                f"The prompt has about {guessed + room} tokens; the server takes {self.info.context}."
            )
        reply = await self._ask(prompt, room + _LEAD_IN_TOKENS)
        ran = (reply.usage.prompt_tokens if reply.usage else 0) or guessed
        # No tokenizer has fewer tokens than words.
        if ran >= self.info.context or ran < sum(len(m["content"].split()) for m in prompt.messages()):
            raise ScoringError(
                f"The server at {self._connection.root} seems to have cut the prompt, to {ran} tokens. "
                "Give it a longer context, or fit with model.context set to the one that it has."
            )
        steps = self._steps(reply)
        values = estimate(request.candidates, steps, finished=reply.choices[0].finish_reason != "length")
        return Reading(
            labels=tuple((value,) for value in values),
            ends=(0.0,) * len(values) if request.end_token else (),
            top=tuple(sorted((value for _, value in steps[0].likeliest), reverse=True)[: self.info.top_k]),
            tokens=ran + len(steps) - 1,
        )

    async def _ask(self, prompt: Prompt, tokens: int) -> _Reply:
        body = {
            "model": self._model,
            "messages": safe_messages(prompt),
            self._limit: tokens,
            "temperature": 0,
            "logprobs": True,
            "top_logprobs": self.info.top_k,
        }
        return await self._connection.call("/v1/chat/completions", _Reply, body)

    def _steps(self, reply: _Reply) -> list[Step]:
        """A runner-up at -9999 is dropped: OpenAI fills its list with those when it is sure."""
        [choice], steps = reply.choices, []
        if not (choice.logprobs and choice.logprobs.content):
            silent = choice.message and not choice.message.content
            why = "the model's answer was empty" if silent else "choices.0.logprobs is missing"
            raise UnusableError(self._connection.root, why)
        for step in choice.logprobs.content:
            listed = [(t.spelling(), t.logprob) for t in step.top_logprobs if is_log_probability(t.logprob)]
            if len(listed) < 2:
                raise UnusableError(self._connection.root, "top_logprobs has no runner-up")
            steps.append(Step(step.spelling(), step.logprob, tuple(listed)))
        return steps

    async def _negotiate(self) -> _Reply:
        """Servers differ in what they call the length limit, and in how many tokens they list."""
        while True:
            try:
                return await self._ask(_TRIAL, _LEAD_IN_TOKENS)
            except RefusedError as error:
                if self._limit == "max_tokens" and "max_completion_tokens" in str(error):
                    self._limit = "max_completion_tokens"
                elif self.info.top_k > _FEWEST_LISTED and "logprobs" in str(error):
                    self.info = replace(self.info, top_k=_FEWEST_LISTED)
                else:
                    raise


async def ollama_context(connection: Connection, model: str) -> int | None:
    """Ollama drops the start of a longer conversation without a word."""
    with suppress(NoRouteError, UnusableError):
        for loaded in (await connection.call("/api/ps", _Running)).models:
            if loaded.name.lower() in (model.lower(), f"{model.lower()}:latest"):
                return loaded.context_length
    return None
