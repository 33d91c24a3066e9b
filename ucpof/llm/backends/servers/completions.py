"""The reply of OpenAI's completion routes, and generation through them."""

import re
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field, NonNegativeInt

from ucpof.llm.backends.generation import Generated, Generation, opening_line
from ucpof.llm.backends.servers.connection import gather_or_cancel
from ucpof.llm.backends.servers.replies import AnyLogProbability, LogProbability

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
    choices: tuple[dict[str, Any]]
    text: str | None = Field(
        None, validation_alias=AliasChoices(_in_choice("message", "content"), _in_choice("text"))
    )
    generated: list[_Generated] | None = Field(None, validation_alias=_in_choice("logprobs", "content"))
    finish_reason: str | None = Field(None, validation_alias=_in_choice("finish_reason"))
    prompt_tokens: NonNegativeInt = Field(0, validation_alias=AliasPath("usage", "prompt_tokens"))
    tokens: NonNegativeInt = Field(0, validation_alias=AliasPath("usage", "total_tokens"))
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
    def unanswered(self) -> bool:
        """Every token went on something else than the answer."""
        return self.finish_reason == "length" and not self.answer

    @property
    def shows_thinking(self) -> bool:
        apart = self.reasoning or self.reasoning_content or self.reasoning_tokens
        return bool(apart or _THINKING.match(self.text or "")) or self.unanswered


async def generate_lines(
    generation: Generation, ask: Callable[[dict[str, Any]], Coroutine[Any, Any, Completion]]
) -> Generated:
    """One call a line. `ask` makes it, with the sampling options that it is given."""
    seed, count = generation.seed, generation.count
    replies = await gather_or_cancel(
        ask({"temperature": 0} if seed is None else {"temperature": 1, "seed": (seed * count + line) % 2**31})
        for line in range(count)
    )
    lines = tuple(opening_line(reply.answer) for reply in replies)
    return Generated(lines, sum(reply.tokens for reply in replies))
