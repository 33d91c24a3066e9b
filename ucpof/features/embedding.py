"""The embedder as the async code uses it: off the event loop, with concurrent callers batched."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ucpof.config.settings import EmbedderSettings
from ucpof.data.texts import normalize
from ucpof.errors import BackendError, ScoringError
from ucpof.scoring.arrays import Vectors
from ucpof.system.batcher import Batcher
from ucpof.system.retrieval_package import RetrievalError, SentenceModel, first_line
from ucpof.system.threads import in_own_thread

if TYPE_CHECKING:
    from ucpof.features.encoder import Encoder

NO_VECTOR: Vectors = np.zeros(0, np.float32)


class Embedded(NamedTuple):
    """`truncated` says whether the embedder read only the text's start."""

    vector: Vectors = NO_VECTOR
    leading: Vectors = NO_VECTOR
    truncated: bool = False


class Embedding:
    def __init__(self, encoder: "Encoder") -> None:
        self.revision = encoder.loaded.revision
        self._encoder = encoder
        self._batcher = Batcher(self._run, lambda _: 1, 128)

    @classmethod
    async def open(cls, settings: EmbedderSettings) -> "Embedding":
        def load() -> "Encoder":
            from ucpof.features.encoder import Encoder
            from ucpof.system.devices import choose_device  # Importing torch takes seconds.

            device = str(choose_device(settings.device, "embedder.device"))
            name = settings.path or settings.name
            prefix = settings.resolved_prefix
            return Encoder(SentenceModel(name, settings.revision, device, prefix))

        try:
            return cls(await in_own_thread(load))
        except RetrievalError as error:
            raise BackendError(str(error)) from error

    async def embed(self, texts: Sequence[str]) -> list[Embedded]:
        return await self._batcher.submit(texts)

    async def vectors(self, texts: Sequence[str]) -> Vectors:
        return np.array([each.vector for each in await self.embed(texts)])

    def _run(self, texts: list[str]) -> list[Embedded]:
        normalized = [normalize(text) for text in texts]
        try:
            vectors, leading_features = self._encoder.encode(normalized)
        except (RuntimeError, MemoryError) as error:
            raise ScoringError(f"The embedder failed on this text: {first_line(error)}") from error
        if not (np.isfinite(vectors).all() and np.isfinite(leading_features).all()):
            raise ScoringError("The embedder gave NaN or infinity for this text.")
        return list(map(Embedded, vectors, leading_features, self._encoder.loaded.truncates(normalized)))
