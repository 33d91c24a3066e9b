"""Free generation through a server, one call a line."""

from collections.abc import Callable, Coroutine
from typing import Any

from pydantic import BaseModel, NonNegativeInt

from ucpof.backends.generation import Generated, Generation, opening_line
from ucpof.backends.servers.connection import Connection
from ucpof.backends.servers.together import together
from ucpof.backends.tokenizer import Tokens


class Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    text: str | None = None
    message: Message | None = None


class _Usage(BaseModel):
    total_tokens: NonNegativeInt = 0


class Written(BaseModel):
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
    return await write_lines(
        generation, lambda sampling: connection.call("/v1/completions", Written, body | sampling)
    )


async def write_lines(
    generation: Generation, ask: Callable[[dict[str, Any]], Coroutine[Any, Any, Written]]
) -> Generated:
    """`ask` makes one call with the sampling options that it is given."""
    replies = await together(map(ask, _samplings(generation)))
    return Generated(
        tuple(opening_line(reply.text) for reply in replies), sum(reply.tokens for reply in replies)
    )


def _samplings(generation: Generation) -> list[dict[str, Any]]:
    if (seed := generation.seed) is None:
        return [{"temperature": 0}] * generation.count
    return [
        {"temperature": 1, "seed": (seed * generation.count + line) % 2**31}
        for line in range(generation.count)
    ]
