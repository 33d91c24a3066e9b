"""llama.cpp's `llama-server`, through its own `/completion` route.

It fails or reports nothing when the token that it generates is part of a character. So it is always made
to generate the anchor, an ASCII letter, and other tokens are read from the list beside that one.
"""

import asyncio
import math
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Self
from urllib.parse import urlencode
from weakref import WeakValueDictionary

from pydantic import AliasPath, BaseModel, Field, PositiveInt

from ucpof.llm.backends.protocol import Generated, Generation, ModelInfo
from ucpof.llm.backends.servers.connection import Connection
from ucpof.llm.backends.servers.exact import ExactBackend, Scores, Tree
from ucpof.llm.backends.servers.replies import LogProbability, Shape, UnusableError
from ucpof.llm.backends.tokenizer import PromptTokenizer, Tokens
from ucpof.system.concurrency import gather_or_cancel

_ANY_SLOT = -1
_LISTED = 32
_SAMPLED = 1000
_FORCE = 1000.0
# Both in nats. Wanted tokens are lifted over all others, and the anchor leads them so far that it is drawn.
# Together they stay within the range of a float32 probability.
_LIFT, _LEAD = 60.0, 22.0


class _Likely(BaseModel):
    id: int
    logprob: LogProbability


class _Probability(BaseModel):
    id: int
    prob: float = Field(ge=0, le=1)


class _Raw(BaseModel):
    generated: _Likely = Field(validation_alias=AliasPath("completion_probabilities", 0))
    top: list[_Likely] = Field(validation_alias=AliasPath("completion_probabilities", 0, "top_logprobs"))


class _Biased(BaseModel):
    top: list[_Probability] = Field(validation_alias=AliasPath("completion_probabilities", 0, "top_probs"))


class _Properties(BaseModel):
    total_slots: int = Field(ge=1, le=4096)
    context: PositiveInt = Field(validation_alias=AliasPath("default_generation_settings", "n_ctx"))


class LlamaCpp(ExactBackend):
    """The server has slots that cache one prompt each. A request keeps to one slot for all its calls."""

    _anchor: int
    _slots: list[int]
    _free: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.LifoQueue[int]]

    @classmethod
    async def open(
        cls, connection: Connection, model: str, info: ModelInfo, tokenizer: PromptTokenizer
    ) -> Self:
        # In router mode, the route describes the router itself unless a model is named.
        properties = await connection.call(f"/props?{urlencode({'model': model})}", _Properties)
        backend = cls(connection, model, replace(info, context=properties.context), tokenizer)
        [letter] = await tokenizer.candidate_tokens(["a"], chat=False)
        backend._anchor, backend._free = letter[-1], WeakValueDictionary()
        # Shuffled, so that several clients with one text each do not all queue for the same slot.
        backend._slots = random.SystemRandom().sample(range(properties.total_slots), properties.total_slots)
        return backend

    async def fetch(self, prompt: Tokens, tree: Tree, slot: int = _ANY_SLOT) -> Scores:
        after, top = {}, []
        for start, tokens in tree.items():
            count = _LISTED if start else max(self.info.top_k, _LISTED)
            anchor, likely = await self._likeliest(slot, prompt + start, count)
            after[start] = likely | {self._anchor: anchor}
            if others := [token for token in tokens if token not in after[start]]:
                after[start] |= await self._beside_anchor(slot, prompt + start, others, anchor)
            if not start:
                top = list(likely.values())
        return Scores(after, top)

    async def generate(self, generation: Generation) -> Generated:
        """A token a call, drawn here from the likeliest, since a line may hold part of a character."""
        prompt, stops = await self.tokenizer.ids(generation.prompt), await self.tokenizer.line_ends()
        greedy = generation.seed is None

        async def sample(number: int) -> Tokens:
            generator, line = random.Random(f"{generation.seed} {number}"), Tokens()
            async with self._slot() as slot:
                while not line or (line[-1] not in stops and len(line) < generation.max_tokens):
                    _, likely = await self._likeliest(slot, prompt + line, _LISTED if greedy else _SAMPLED)
                    allowed = [token for token in likely if line or token not in stops] or list(likely)
                    if greedy:
                        line += (max(allowed, key=likely.__getitem__),)
                    else:
                        line += tuple(generator.choices(allowed, [math.exp(likely[t]) for t in allowed]))
            return line

        lines = await gather_or_cancel(map(sample, range(generation.count)))
        return await self.tokenizer.generated(prompt, lines)

    async def _fetch_all(self, prompts: list[Tokens], tree: Tree) -> list[Scores]:
        async with self._slot() as slot:
            return [await self.fetch(prompt, tree, slot) for prompt in prompts]

    @asynccontextmanager
    async def _slot(self) -> AsyncIterator[int]:
        """Left to choose, the server gives a request the slot of another that is between two calls."""
        loop = asyncio.get_running_loop()
        if (free := self._free.get(loop)) is None:
            free = self._free[loop] = asyncio.LifoQueue()
            for slot in self._slots:
                free.put_nowait(slot)
        slot = await free.get()
        try:
            yield slot
        finally:
            free.put_nowait(slot)

    async def _likeliest(self, slot: int, prompt: Tokens, count: int) -> tuple[float, dict[int, float]]:
        """The anchor's log-probability and the likeliest tokens', all from before the bias."""
        reply = await self._complete(_Raw, slot, prompt, count, {self._anchor: _FORCE})
        if reply.generated.id != self._anchor:
            raise UnusableError(self._connection.root, "it ignored logit_bias")
        return reply.generated.logprob, {entry.id: entry.logprob for entry in reply.top}

    async def _beside_anchor(
        self, slot: int, prompt: Tokens, tokens: list[int], anchor: float
    ) -> dict[int, float]:
        """After biases b, log q(t) - log q(a) = log p(t) + b(t) - log p(a) - b(a), and log p(a) is known."""
        biases = dict.fromkeys(tokens, _LIFT) | {self._anchor: _LIFT + _LEAD - anchor}
        reply = await self._complete(_Biased, slot, prompt, len(biases), biases)
        logs = {entry.id: math.log(entry.prob) for entry in reply.top if entry.prob > 0}
        if self._anchor not in logs:
            raise UnusableError(self._connection.root, "it ignored logit_bias")
        return {token: logs[token] - logs[self._anchor] + _LEAD for token in tokens if token in logs}

    async def _complete(
        self, shape: type[Shape], slot: int, prompt: Tokens, count: int, biases: dict[int, float]
    ) -> Shape:
        body = {
            "model": self._model,
            "prompt": prompt,
            "cache_prompt": True,
            "id_slot": slot,
            "n_predict": 1,
            "n_probs": count,
            "post_sampling_probs": shape is _Biased,
            "logit_bias": list(biases.items()),
            "response_fields": ["completion_probabilities"],
            # Whatever the server was started with, nothing but the biases may touch the distribution.
            "samplers": [],
            "mirostat": 0,
            "ignore_eos": False,
            "backend_sampling": False,
        }
        return await self._connection.call("/completion", shape, body)
