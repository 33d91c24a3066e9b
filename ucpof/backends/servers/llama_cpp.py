"""llama.cpp's `llama-server`, through its own `/completion` route.

It fails or reports nothing when the token that it generates is part of a character. So it is always made
to generate the anchor, an ASCII letter, and other tokens are read from the list beside that one.
"""

import math
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, PositiveInt

from ucpof.backends.servers.connection import Connection
from ucpof.backends.servers.replies import LogProbability, UnusableError
from ucpof.backends.servers.tree import Scores, Tree, cached_cost
from ucpof.backends.tokenizer import Encoded, Tokens

_LISTED = 32
_FORCE = 1000.0
# Both in nats. Wanted tokens are lifted over all others, and the anchor leads them so far that it is drawn.
# Together they stay within the range of a float32 probability.
_LIFT, _LEAD = 60.0, 22.0


class _Likely(BaseModel):
    id: int
    logprob: LogProbability


class _Raw(BaseModel):
    id: int
    logprob: LogProbability
    top_logprobs: list[_Likely]


class _RawReply(BaseModel):
    completion_probabilities: tuple[_Raw]


class _Share(BaseModel):
    id: int
    prob: Annotated[float, Field(ge=0, le=1)]


class _Biased(BaseModel):
    top_probs: list[_Share]


class _BiasedReply(BaseModel):
    completion_probabilities: tuple[_Biased]


class _Defaults(BaseModel):
    n_ctx: PositiveInt


class Properties(BaseModel):
    total_slots: PositiveInt
    default_generation_settings: _Defaults


class LlamaCpp:
    def __init__(self, connection: Connection, model: str, anchor: int, properties: Properties) -> None:
        self._connection, self._model, self._anchor = connection, model, anchor
        self.slots = properties.total_slots
        self.context = properties.default_generation_settings.n_ctx

    @classmethod
    async def open(cls, connection: Connection, model: str, anchor: int) -> Self:
        return cls(connection, model, anchor, await connection.call("/props", Properties))

    async def read(self, prompt: Tokens, tree: Tree, top_k: int) -> Scores:
        after, top = {}, []
        for start, tokens in tree.items():
            anchor, likely = await self._likeliest(prompt + start, _LISTED if start else max(top_k, _LISTED))
            after[start] = likely | {self._anchor: anchor}
            if others := [token for token in tokens if token not in after[start]]:
                after[start] |= await self._beside_anchor(prompt + start, others, anchor)
            if not start:
                top = list(likely.values())
        return Scores(after, top)

    def cost(self, request: Encoded, position: int, tree: Tree) -> int:
        return cached_cost(request, position, tree)

    async def _likeliest(self, prompt: Tokens, count: int) -> tuple[float, dict[int, float]]:
        """The anchor's log-probability and the likeliest tokens', all from before the bias."""
        body = self._body(prompt, count, {self._anchor: _FORCE}, biased=False)
        [step] = (await self._connection.call("/completion", _RawReply, body)).completion_probabilities
        if step.id != self._anchor:
            raise UnusableError(self._connection.root, "it ignored logit_bias")
        return step.logprob, {entry.id: entry.logprob for entry in step.top_logprobs}

    async def _beside_anchor(self, prompt: Tokens, tokens: list[int], anchor: float) -> dict[int, float]:
        """After biases b, log q(t) - log q(a) = log p(t) + b(t) - log p(a) - b(a), and log p(a) is known."""
        biases = dict.fromkeys(tokens, _LIFT) | {self._anchor: _LIFT + _LEAD - anchor}
        body = self._body(prompt, len(biases), biases, biased=True)
        [step] = (await self._connection.call("/completion", _BiasedReply, body)).completion_probabilities
        shares = {entry.id: math.log(entry.prob) for entry in step.top_probs if entry.prob > 0}
        if self._anchor not in shares:
            raise UnusableError(self._connection.root, "it ignored logit_bias")
        return {token: shares[token] - shares[self._anchor] + _LEAD for token in tokens if token in shares}

    def _body(self, prompt: Tokens, count: int, biases: dict[int, float], biased: bool) -> dict[str, Any]:
        return {
            "model": self._model,
            "prompt": prompt,
            "cache_prompt": True,
            "n_predict": 1,
            "n_probs": count,
            "post_sampling_probs": biased,
            "logit_bias": list(biases.items()),
            "response_fields": ["completion_probabilities"],
            # Whatever the server was started with, nothing but the biases may touch the distribution.
            "samplers": [],
            "mirostat": 0,
            "ignore_eos": False,
            "backend_sampling": False,
        }
