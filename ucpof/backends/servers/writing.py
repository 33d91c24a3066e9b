"""Free generation through a server, one call a line."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, NonNegativeInt

from ucpof.backends.generation import Generated, Generation, opening_line
from ucpof.backends.protocol import Prompt
from ucpof.backends.servers.connection import Connection
from ucpof.backends.servers.guessing import safe_messages
from ucpof.backends.servers.replies import RefusedError
from ucpof.backends.servers.together import together
from ucpof.backends.tokenizer import Tokens


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    text: str | None = None
    message: _Message | None = None


class _Usage(BaseModel):
    total_tokens: NonNegativeInt = 0


class _Reply(BaseModel):
    choices: tuple[_Choice]
    usage: _Usage | None = None
    system_fingerprint: str | None = None

    @property
    def text(self) -> str:
        [choice] = self.choices
        return (choice.message.content if choice.message else choice.text) or ""

    @property
    def tokens(self) -> int:
        return self.usage.total_tokens if self.usage else 0


async def complete(connection: Connection, model: str, prompt: Tokens, generation: Generation) -> Generated:
    """Turns off the cut-offs that a server or a model's own settings may apply to sampling."""
    body = {"model": model, "prompt": prompt, "max_tokens": generation.max_tokens}
    body |= {"top_p": 1, "top_k": -1, "min_p": 0}
    calls = (connection.call("/v1/completions", _Reply, body | each) for each in _samplings(generation))
    return _lines(await together(calls))


class ChatWriter:
    def __init__(self, connection: Connection, model: str) -> None:
        self._connection, self._model = connection, model
        self._limit = "max_tokens"
        self.is_ollama = False

    async def generate(self, generation: Generation) -> Generated:
        calls = (self._ask(generation.prompt, generation.max_tokens, each) for each in _samplings(generation))
        return _lines(await together(calls))

    async def answer(self, prompt: Prompt, max_tokens: int) -> tuple[str, int]:
        """The likeliest answer in full, and the tokens that it took."""
        reply = await self._ask(prompt, max_tokens, {"temperature": 0})
        self.is_ollama = reply.system_fingerprint == "fp_ollama"
        return reply.text, reply.tokens

    async def _ask(self, prompt: Prompt, max_tokens: int, sampling: Mapping[str, Any]) -> _Reply:
        limit = self._limit
        body = {"model": self._model, "messages": safe_messages(prompt), limit: max_tokens, **sampling}
        try:
            return await self._connection.call("/v1/chat/completions", _Reply, body)
        except RefusedError as error:
            if limit != "max_tokens" or "max_completion_tokens" not in str(error):
                raise
        self._limit = "max_completion_tokens"
        return await self._ask(prompt, max_tokens, sampling)


def _samplings(generation: Generation) -> list[dict[str, Any]]:
    if (seed := generation.seed) is None:
        return [{"temperature": 0}] * generation.count
    return [
        {"temperature": 1, "seed": (seed * generation.count + line) % 2**31}
        for line in range(generation.count)
    ]


def _lines(replies: list[_Reply]) -> Generated:
    return Generated(
        tuple(opening_line(reply.text) for reply in replies), sum(reply.tokens for reply in replies)
    )
