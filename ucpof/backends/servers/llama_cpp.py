"""llama.cpp's `llama-server`, through its own `/completion` route.

It fails or reports nothing when the token that it generates is part of a character. So it is always made
to generate the anchor, an ASCII letter, and other tokens are read from the list beside that one.
"""

import math
import random
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, PositiveInt

from ucpof.backends.servers.connection import Connection
from ucpof.backends.servers.replies import LogProbability, UnusableError
from ucpof.backends.servers.tree import Scores, Tree, cached_cost
from ucpof.backends.tokenizer import Encoded, Tokens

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
    total_slots: int = Field(ge=1, le=4096)
    default_generation_settings: _Defaults


@dataclass(frozen=True)
class LlamaCpp:
    connection: Connection
    model: str
    anchor: int
    context: int
    slot: int = _ANY_SLOT
    slots: tuple["LlamaCpp", ...] = ()

    @classmethod
    async def open(cls, connection: Connection, model: str, anchor: int) -> Self:
        properties = await connection.call("/props", Properties)
        reader = cls(connection, model, anchor, properties.default_generation_settings.n_ctx)
        # Shuffled, so that several clients with one text each do not all queue for the same slot.
        order = random.SystemRandom().sample(range(properties.total_slots), properties.total_slots)
        return replace(reader, slots=tuple(replace(reader, slot=slot) for slot in order))

    async def read(self, prompt: Tokens, tree: Tree, top_k: int) -> Scores:
        after, top = {}, []
        for start, tokens in tree.items():
            anchor, likely = await self._likeliest(prompt + start, _LISTED if start else max(top_k, _LISTED))
            after[start] = likely | {self.anchor: anchor}
            if others := [token for token in tokens if token not in after[start]]:
                after[start] |= await self._beside_anchor(prompt + start, others, anchor)
            if not start:
                top = list(likely.values())
        return Scores(after, top)

    async def write(
        self, prompt: Tokens, most: int, stops: Collection[int], generator: random.Random | None
    ) -> Tokens:
        """A token a call, drawn here from the likeliest, since a line may hold part of a character."""
        line: Tokens = ()
        while not line or (line[-1] not in stops and len(line) < most):
            _, likely = await self._likeliest(prompt + line, _SAMPLED if generator else _LISTED)
            allowed = [token for token in likely if line or token not in stops] or list(likely)
            chances = [math.exp(likely[token]) for token in allowed]
            line += (
                generator.choices(allowed, chances)[0] if generator else max(allowed, key=likely.__getitem__),
            )
        return line

    def cost(self, request: Encoded, position: int, tree: Tree) -> int:
        return cached_cost(request, position, tree)

    async def _likeliest(self, prompt: Tokens, count: int) -> tuple[float, dict[int, float]]:
        """The anchor's log-probability and the likeliest tokens', all from before the bias."""
        body = self._body(prompt, count, {self.anchor: _FORCE}, biased=False)
        [step] = (await self.connection.call("/completion", _RawReply, body)).completion_probabilities
        if step.id != self.anchor:
            raise UnusableError(self.connection.root, "it ignored logit_bias")
        return step.logprob, {entry.id: entry.logprob for entry in step.top_logprobs}

    async def _beside_anchor(self, prompt: Tokens, tokens: list[int], anchor: float) -> dict[int, float]:
        """After biases b, log q(t) - log q(a) = log p(t) + b(t) - log p(a) - b(a), and log p(a) is known."""
        biases = dict.fromkeys(tokens, _LIFT) | {self.anchor: _LIFT + _LEAD - anchor}
        body = self._body(prompt, len(biases), biases, biased=True)
        [step] = (await self.connection.call("/completion", _BiasedReply, body)).completion_probabilities
        shares = {entry.id: math.log(entry.prob) for entry in step.top_probs if entry.prob > 0}
        if self.anchor not in shares:
            raise UnusableError(self.connection.root, "it ignored logit_bias")
        return {token: shares[token] - shares[self.anchor] + _LEAD for token in tokens if token in shares}

    def _body(self, prompt: Tokens, count: int, biases: dict[int, float], biased: bool) -> dict[str, Any]:
        return {
            "model": self.model,
            "prompt": prompt,
            "cache_prompt": True,
            "id_slot": self.slot,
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
