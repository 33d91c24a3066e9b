"""OpenAI, Ollama and others, through `/v1/chat/completions`. Label scores are estimates."""

from dataclasses import replace
from typing import Annotated, Self

from pydantic import BaseModel, Field, NonNegativeInt

from ucpof.backends.protocol import Prompt, Request
from ucpof.backends.servers.chat_server import TRIAL, ChatServer
from ucpof.backends.servers.connection import Connection
from ucpof.backends.servers.guessing import guess
from ucpof.backends.servers.replies import (
    AnyLogProbability,
    LogProbability,
    RefusedError,
    UnusableError,
    is_log_probability,
)
from ucpof.backends.servers.spelling import Step, estimate
from ucpof.backends.servers.writing import Message
from ucpof.config.settings import ModelSettings
from ucpof.errors import ScoringError
from ucpof.scoring.logprobs import LabelLogprobs

MAX_LISTED, MIN_LISTED = 20, 5
_LEAD_IN_TOKENS = 4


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


class _Choice(BaseModel):
    message: Message | None = None
    logprobs: _Values | None = None
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt = 0


class _Reply(BaseModel):
    choices: tuple[_Choice]
    usage: _Usage | None = None
    system_fingerprint: str | None = None


class ChatBackend(ChatServer):
    @classmethod
    async def open(cls, connection: Connection, settings: ModelSettings) -> Self:
        backend = cls(connection, settings, min(settings.top_k, MAX_LISTED))
        reply = await backend._negotiate()
        backend._steps(reply)
        await backend._learn_context(reply.system_fingerprint)
        return backend

    async def _read(self, prompt: Prompt, request: Request) -> LabelLogprobs:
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
        return LabelLogprobs(
            labels=tuple((value,) for value in values),
            ends=(0.0,) * len(values) if request.end_token else (),
            top=tuple(sorted((value for _, value in steps[0].likeliest), reverse=True)[: self.info.top_k]),
            tokens=ran + len(steps) - 1,
        )

    async def _ask(self, prompt: Prompt, tokens: int) -> _Reply:
        options = {"temperature": 0, "logprobs": True, "top_logprobs": self.info.top_k}
        return await self._call(_Reply, prompt, tokens, options)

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
        """Servers differ in how many tokens they list."""
        while True:
            try:
                return await self._ask(TRIAL, _LEAD_IN_TOKENS)
            except RefusedError as error:
                if self.info.top_k <= MIN_LISTED or "logprobs" not in str(error):
                    raise
                self.info = replace(self.info, top_k=MIN_LISTED)
