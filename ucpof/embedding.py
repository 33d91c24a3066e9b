"""The embedder as the async code uses it: off the event loop, with concurrent callers batched."""

from collections.abc import Sequence

import numpy as np

from ucpof.batcher import Batcher
from ucpof.config.sections import EmbedderSettings
from ucpof.errors import BackendError, ScoringError
from ucpof.retrieving import Embedder, RetrievalError, first_line
from ucpof.scoring.arrays import Vectors
from ucpof.texts import tidy
from ucpof.threads import in_own_thread


class Embedding:
    def __init__(self, embedder: Embedder) -> None:
        self.revision = embedder.revision
        self._embedder = embedder
        self._batcher = Batcher(self._run, lambda _: 1, 128)

    @classmethod
    async def open(cls, settings: EmbedderSettings) -> "Embedding":
        def load() -> Embedder:
            from ucpof.backends.local.hardware import choose_device  # Importing torch takes seconds.

            device = str(choose_device(settings.device, "embedder.device"))
            name = settings.path or settings.name
            prefix = settings.resolved_prefix
            return Embedder(name, revision=settings.revision, device=device, prefix=prefix)

        try:
            return cls(await in_own_thread(load))
        except RetrievalError as error:
            raise BackendError(str(error)) from error

    async def embed(self, texts: Sequence[str]) -> tuple[Vectors, list[bool]]:
        """Each text's vector, and whether the embedder read only its start."""
        results = await self._batcher.submit(texts)
        return np.array([vector for vector, _ in results]), [truncated for _, truncated in results]

    def _run(self, texts: list[str]) -> list[tuple[Vectors, bool]]:
        tidied = [tidy(text) for text in texts]
        try:
            vectors = self._embedder.embed(tidied)
        except (RuntimeError, MemoryError) as error:
            raise ScoringError(f"The embedder failed on this text: {first_line(error)}") from error
        if not np.isfinite(vectors).all():
            raise ScoringError("The embedder gave NaN or infinity for this text.")
        return list(zip(vectors, self._embedder.truncates(tidied), strict=True))
