"""Opens the language model and the embedder, and pins the versions that were found."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ucpof.backends import open_backend
from ucpof.backends.protocol import Backend
from ucpof.config import Config
from ucpof.embedding import Embedding
from ucpof.passes import Subject
from ucpof.scoring.prior import Prior


@dataclass(frozen=True)
class Models:
    """A classifier without examples has no use for an embedder."""

    backend: Backend
    embedding: Embedding | None

    @classmethod
    async def open(cls, config: Config, *, embedder: bool) -> "Models":
        embedding = await Embedding.open(config.embedder) if embedder else None
        return cls(await open_backend(config.model), embedding)

    async def subjects(self, texts: Sequence[str], prior: Prior, config: Config) -> list[Subject]:
        if self.embedding is None:
            vectors, truncated = np.zeros((len(texts), 0), np.float32), [False] * len(texts)
        else:
            vectors, truncated = await self.embedding.embed(texts)
        return [Subject.of(*known, prior, config) for known in zip(texts, vectors, truncated, strict=True)]

    def pinned(self, config: Config) -> Config:
        """`config` with what "latest" and "auto" came to, so that a saved classifier opens the same models."""
        info = self.backend.info
        found = {"model.revision": info.revision, "model.precision": info.precision}
        return pin_embedder(config, self.embedding).updated(
            {key: value for key, value in found.items() if value}
        )


def pin_embedder(config: Config, embedding: Embedding | None) -> Config:
    """Also makes the paths of model folders absolute, so that they hold from any directory."""
    found = {"embedder.revision": embedding.revision} if embedding and embedding.revision else {}
    for table, settings in (("model", config.model), ("embedder", config.embedder)):
        for key, name in (("name", settings.name), ("path", settings.path)):
            if name and Path(name).expanduser().is_dir():
                found[f"{table}.{key}"] = str(Path(name).expanduser().resolve())
    return config.updated(found)
