"""What all servers with exact scores share: the prompt is tokenized here, and sent as token ids."""

import asyncio
import random
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Protocol, cast
from weakref import WeakValueDictionary

from ucpof.backends.generation import Generated, Generation, opening_line
from ucpof.backends.protocol import ModelInfo, Request
from ucpof.backends.servers.connection import Connection
from ucpof.backends.servers.llama_cpp import LlamaCpp
from ucpof.backends.servers.replies import UnusableError
from ucpof.backends.servers.together import together
from ucpof.backends.servers.tree import Scores, Tree, grow
from ucpof.backends.servers.writing import complete
from ucpof.backends.tokenizer import Encoded, PromptTokenizer, Tokens
from ucpof.errors import ScoringError
from ucpof.scoring.logprobs import LabelLogprobs


class Reader(Protocol):
    """One server's way to give log-probabilities.

    Where a server has slots that cache one prompt each, `slots` has a reader that keeps to each of them.
    It is empty where all requests share one cache.
    """

    @property
    def slots(self) -> Sequence["Reader"]: ...

    async def read(self, prompt: Tokens, tree: Tree, top_k: int) -> Scores: ...

    def cost(self, request: Encoded, position: int, tree: Tree) -> int:
        """Counted and not asked of the server, so that a retry or a cold cache changes no output."""


class ExactBackend:
    def __init__(
        self,
        connection: Connection,
        reader: Reader,
        model: str,
        tokenizer: PromptTokenizer,
        info: ModelInfo,
    ) -> None:
        self.tokenizer, self.info = tokenizer, info
        self._connection, self._reader, self._model = connection, reader, model
        self._free: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.LifoQueue[Reader]]
        self._free = WeakValueDictionary()

    async def score(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        encoded = await self.tokenizer.encode(requests)
        for request in encoded:
            answer = max(map(len, request.candidates), default=0) + (request.end is not None)
            # A server must have room to generate one token after all of it.
            length = len(request.prefix) + max(map(len, request.questions)) + answer + 1
            if length > self.info.context:
                raise ScoringError(f"The prompt has {length} tokens; the server takes {self.info.context}.")
        return await together(self._score(request) for request in encoded)

    async def generate(self, generation: Generation) -> Generated:
        prompt = await self.tokenizer.ids(generation.prompt)
        if not isinstance(self._reader, LlamaCpp):
            return await complete(self._connection, self._model, prompt, generation)
        stops, seed = await self.tokenizer.line_ends(), generation.seed

        async def write(line: int) -> Tokens:
            async with self._slot() as slot:
                generator = None if seed is None else random.Random(f"{seed} {line}")
                return await cast(LlamaCpp, slot).write(prompt, generation.max_tokens, stops, generator)

        lines = await together(map(write, range(generation.count)))
        texts = tuple(map(opening_line, await self.tokenizer.decode(lines)))
        return Generated(texts, len(prompt) + sum(len(line) - 1 for line in lines))

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _score(self, request: Encoded) -> tuple[LabelLogprobs, ...]:
        """The first prompt goes alone, and leaves in the cache what the others share with it."""
        tree, bare = grow(request.candidates, request.end), grow(request.candidates, None)
        positions = range(len(request.questions))
        if self._reader.slots:
            async with self._slot() as slot:
                return tuple([await self._read(slot, request, at, tree, bare) for at in positions])
        first = await self._read(self._reader, request, 0, tree, bare)
        return first, *await together(
            self._read(self._reader, request, at, tree, bare) for at in positions[1:]
        )

    @asynccontextmanager
    async def _slot(self) -> AsyncIterator[Reader]:
        """Left to choose, the server gives a request the slot of another that is between two calls."""
        loop = asyncio.get_running_loop()
        if (free := self._free.get(loop)) is None:
            free = self._free[loop] = asyncio.LifoQueue()
            for slot in self._reader.slots:
                free.put_nowait(slot)
        slot = await free.get()
        try:
            yield slot
        finally:
            free.put_nowait(slot)

    async def _read(
        self, reader: Reader, request: Encoded, position: int, tree: Tree, bare: Tree
    ) -> LabelLogprobs:
        scores = await reader.read(request.prefix + request.questions[position], tree, self.info.top_k)
        check_whole(scores, tree, self.info.top_k, self._connection.root)
        after, end = scores.after, request.end
        tokens = reader.cost(request, position, tree)
        return LabelLogprobs(
            labels=tuple(
                tuple(after[candidate[:depth]][token] for depth, token in enumerate(candidate))
                for candidate in request.candidates
            ),
            ends=() if end is None else tuple(after[candidate][end] for candidate in request.candidates),
            top=tuple(sorted(scores.top, reverse=True)[: self.info.top_k]),
            tokens=tokens,
            end_tokens=tokens - reader.cost(request, position, bare),
        )


def check_whole(scores: Scores, tree: Tree, top_k: int, root: str) -> None:
    if len(scores.top) < top_k:
        raise UnusableError(root, f"it gave {len(scores.top)} of the model.top_k = {top_k} likeliest tokens")
    for start, tokens in tree.items():
        if missing := set(tokens) - set(scores.after.get(start, ())):
            raise UnusableError(root, f"there is none for token {min(missing)}")
