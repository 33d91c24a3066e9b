"""vLLM, and any server like it, through the OpenAI `/v1/completions` route."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from pydantic import AliasPath, BaseModel, Field, StrictFloat

from ucpof.llm.backends.servers.exact import ExactBackend, Scores, Tree, leaves
from ucpof.llm.backends.servers.replies import UnusableError, is_log_probability
from ucpof.llm.backends.tokenizer import Encoded, Tokens
from ucpof.system.concurrency import gather_or_cancel

MAX_TOKEN_IDS = 128
MAX_PROMPTS = 16


class _Choice(BaseModel):
    """An echoed prompt has values that nobody asked for, so each is checked only when it is used."""

    index: int
    chosen: list[StrictFloat | None] = Field(validation_alias=AliasPath("logprobs", "token_logprobs"))
    top: list[dict[str, StrictFloat] | None] = Field(validation_alias=AliasPath("logprobs", "top_logprobs"))


class _Reply(BaseModel):
    choices: list[_Choice]


@dataclass(eq=False)
class _Phase:
    kind: str
    calls: int = 0
    begun: asyncio.Event = field(default_factory=asyncio.Event)


class PhaseLock:
    """A lock that calls of one kind share. It admits no more while another kind waits, so none starves."""

    def __init__(self) -> None:
        self._queues: dict[asyncio.AbstractEventLoop, list[_Phase]] = {}

    @asynccontextmanager
    async def join(self, kind: str) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        queue = self._queues.setdefault(loop, [])
        phase = next((each for each in queue[1:] or queue if each.kind == kind), None)
        if phase is None:
            queue.append(phase := _Phase(kind))
        phase.calls += 1
        queue[0].begun.set()
        try:
            await phase.begun.wait()
            yield
        finally:
            phase.calls -= 1
            if not phase.calls:
                queue.remove(phase)
            if queue:
                queue[0].begun.set()
            else:
                del self._queues[loop]


class _Completions(ExactBackend):
    async def _top(self, prompt: Tokens) -> dict[str, float]:
        [values] = await self._complete([prompt], logprobs=self.info.top_k)
        return _listed(values, 0)

    async def _complete(self, prompts: Sequence[Tokens], **options: Any) -> list[_Choice]:
        body = {
            "model": self._model,
            "prompt": prompts,
            "max_tokens": 1,
            "temperature": 0,
            "repetition_penalty": 1,
            "return_tokens_as_token_ids": True,
        }
        reply = await self._connection.call_api("/completions", _Reply, body | options)
        choices = sorted(reply.choices, key=lambda choice: choice.index)
        if [choice.index for choice in choices] != list(range(len(prompts))):
            raise UnusableError(self._connection.root, f"{len(choices)} choices for {len(prompts)} prompts")
        return choices


class ByTokenIds(_Completions):
    """Names the tokens in `logprob_token_ids`, which keeps the prefix cache in use.

    In vLLM 0.32's V1 model runner, a call for the likeliest tokens gets only one if it shares a batch with
    a call that names tokens. Once that is seen, the two kinds take turns.
    """

    _phases: PhaseLock | None = None

    async def fetch(self, prompt: Tokens, tree: Tree) -> Scores:
        top = await self._complete_top(prompt)
        after = {start: _by_id({} if start else top, tokens) for start, tokens in tree.items()}
        open_tokens = {start: [t for t in tokens if t not in after[start]] for start, tokens in tree.items()}

        async def ask(starts: list[Tokens], tokens: list[int]) -> None:
            prompts = [prompt + start for start in starts]
            async with self._phase("named"):
                replies = await self._complete(prompts, logprobs=len(tokens), logprob_token_ids=tokens)
            for start, values in zip(starts, replies, strict=True):
                after[start] |= _by_id(_listed(values, 0), tree[start])

        await gather_or_cancel(ask(*batch) for batch in _batches(open_tokens))
        return Scores(after, list(top.values()))

    async def _complete_top(self, prompt: Tokens) -> dict[str, float]:
        for _ in range(2):
            async with self._phase("likeliest"):
                if len(top := await self._top(prompt)) != 1:
                    return top
            self._phases = self._phases or PhaseLock()
        # Another client's calls are in the batch. They do not touch the lists of an echoed prompt.
        [values] = await self._complete([(*prompt, prompt[-1])], logprobs=self.info.top_k, echo=True)
        return _listed(values, len(prompt))

    def _phase(self, kind: str) -> AbstractAsyncContextManager[None]:
        return self._phases.join(kind) if self._phases else nullcontext()


class ByEcho(_Completions):
    """Has each answer read back as the end of a prompt, which the server runs whole."""

    async def fetch(self, prompt: Tokens, tree: Tree) -> Scores:
        top, answers = await self._top(prompt), leaves(tree)
        after: dict[Tokens, dict[int, float]] = {start: {} for start in tree}

        async def ask(answers: list[Tokens]) -> None:
            replies = await self._complete([prompt + answer for answer in answers], logprobs=1, echo=True)
            for answer, values in zip(answers, replies, strict=True):
                if len(values.chosen) != len(prompt + answer) + 1:
                    raise UnusableError(self._connection.root, "it did not echo the prompt's")
                for depth, value in enumerate(values.chosen[len(prompt) : -1]):
                    if value is not None and is_log_probability(value):
                        after[answer[:depth]][answer[depth]] = value

        batches = [answers[at : at + MAX_PROMPTS] for at in range(0, len(answers), MAX_PROMPTS)]
        await gather_or_cancel(map(ask, batches))
        return Scores(after, list(top.values()))

    def _cost(self, request: Encoded, position: int, tree: Tree) -> int:
        length = len(request.prefix) + len(request.questions[position])
        echoed = sum(length + len(answer) for answer in leaves(tree))
        return super()._cost(request, position, {(): ()}) + echoed


def _batches(wanted: dict[Tokens, list[int]]) -> Iterator[tuple[list[Tokens], list[int]]]:
    """The prompts of one call share one list of token ids."""
    starts: list[Tokens] = []
    tokens: set[int] = set()
    for start, all_tokens in wanted.items():
        for at in range(0, len(all_tokens), MAX_TOKEN_IDS):
            some = set(all_tokens[at : at + MAX_TOKEN_IDS])
            if len(tokens | some) > MAX_TOKEN_IDS or len(starts) == MAX_PROMPTS:
                yield starts, sorted(tokens)
                starts, tokens = [], set()
            starts.append(start)
            tokens |= some
    if starts:
        yield starts, sorted(tokens)


def _listed(values: _Choice, position: int) -> dict[str, float]:
    listed = values.top[position] if position < len(values.top) else None
    return {name: value for name, value in (listed or {}).items() if is_log_probability(value)}


def _by_id(values: dict[str, float], tokens: Tokens) -> dict[int, float]:
    return {token: values[name] for token in tokens if (name := f"token_id:{token}") in values}
