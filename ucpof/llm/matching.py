"""Gen+SBERT: the model writes an answer freely, and each label scores by how near its name lies to that."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ucpof.llm.backends.protocol import Backend, Generation, Prompt, Request, require_generator
from ucpof.model.embedder import Embedder
from ucpof.scoring.arrays import Vectors
from ucpof.scoring.logprobs import LabelLogprobs

_ANSWER_TOKENS = 16
# Puts a cosine on about the scale of a log-probability. It changes no ranking.
_SHARPNESS = 10.0
_KEPT_NAMES = 20_000


class Matcher:
    """Takes the place of a backend's `score`."""

    def __init__(self, backend: Backend, embedder: Embedder) -> None:
        self._backend, self.embedder = backend, embedder
        self._generator = require_generator(backend, "gen+sbert")
        self._vectors: dict[str, Vectors] = {}

    async def score(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        """The gate still needs the first token's distribution, which one scored candidate brings along."""
        scored = await self._backend.score([Request(r.prompts, r.candidates[:1], False) for r in requests])
        return await asyncio.gather(*map(self._rescore, requests, scored))

    async def similarities(self, prompt: Prompt, names: Sequence[str]) -> tuple[Vectors, int]:
        """The cosine of each name with what the model writes, and the tokens that writing took."""
        generated = await self._generator.generate(Generation(prompt, _ANSWER_TOKENS))
        known = {name: self._vectors[name] for name in names if name in self._vectors}
        new = [name for name in names if name not in known]
        written, *vectors = await self.embedder.vectors([generated.lines[0], *new])
        known |= zip(new, vectors, strict=True)
        self._vectors = known if len(self._vectors) > _KEPT_NAMES else self._vectors | known
        return np.array([known[name] for name in names]) @ written, generated.tokens

    async def _rescore(self, request: Request, scored: Sequence[LabelLogprobs]) -> tuple[LabelLogprobs, ...]:
        results = []
        for prompt, logprobs in zip(request.prompts, scored, strict=True):
            cosines, tokens = await self.similarities(prompt, request.candidates)
            labels = tuple((_SHARPNESS * (cosine - 1),) for cosine in cosines.tolist())
            ends = (0.0,) * len(labels) if request.end_token else ()
            results.append(replace(logprobs, labels=labels, ends=ends, tokens=logprobs.tokens + tokens))
        return tuple(results)
