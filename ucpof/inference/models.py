"""Opens the language model and the embedder, and pins the versions that were found."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ucpof.backends import open_backend
from ucpof.backends.generation import require_generator
from ucpof.backends.protocol import Backend
from ucpof.config import Config
from ucpof.data.labels import LabelSpec
from ucpof.errors import ConfigError
from ucpof.features.embedding import Embedded, Embedding
from ucpof.features.prior import Prior
from ucpof.inference.matching import Matcher
from ucpof.inference.passes import Passes, Query
from ucpof.state.prompts import Prompts
from ucpof.system.threads import run_in_worker


@dataclass(frozen=True)
class Models:
    """A classifier without examples has no use for an embedder, unless its `matcher` has."""

    backend: Backend
    embedding: Embedding | None
    matcher: Matcher | None = None

    @classmethod
    async def open(cls, config: Config, *, embedder: bool) -> "Models":
        matches = config.decision.method.matches
        embedding = await Embedding.open(config.embedder) if embedder or matches else None
        backend = await open_backend(config.model)
        try:
            _check_able(backend, config)
        except ConfigError:
            await backend.aclose()
            raise
        matcher = Matcher(backend, embedding) if embedding and matches else None
        return cls(backend, embedding if embedder else None, matcher)

    def passes(self, prompts: Prompts, labels: Sequence[LabelSpec], end_token: bool) -> Passes:
        return Passes(self.backend, prompts, labels, end_token, self.matcher)

    async def subjects(self, texts: Sequence[str], prior: Prior, config: Config) -> list[Query]:
        embedded = await self.embedding.embed(texts) if self.embedding else [Embedded()] * len(texts)
        pairs = zip(texts, embedded, strict=True)
        return await run_in_worker(lambda: [Query.of(text, each, prior, config) for text, each in pairs])

    def pinned(self, config: Config) -> Config:
        """`config` with what "latest" and "auto" came to, so that the same models open again."""
        info = self.backend.info
        found = {"model.revision": info.revision, "model.precision": info.precision}
        return pin_embedder(config, self.matcher.embedding if self.matcher else self.embedding).updated(
            {key: value for key, value in found.items() if value}
        )


def _check_able(backend: Backend, config: Config) -> None:
    decision = config.decision
    if decision.method.matches or decision.method.probes == "generated":
        require_generator(backend, decision.calibration)
    if config.model.backend == "stated" and (config.prior.kind != "frequency" or decision.method.matches):
        raise ConfigError(
            "A stated confidence is for a choice among all labels, so model.backend=stated needs "
            "prior.kind=frequency and cannot take gen+sbert. Fit with the stated preset."
        )
    if decision.length_penalty != "auto" and not backend.info.exact:
        raise ConfigError(
            "decision.length_penalty needs the score of each of a label's tokens, and this server gives one "
            "estimate a label. Leave it on auto, or use a backend with exact scores."
        )


def pin_embedder(config: Config, embedding: Embedding | None) -> Config:
    """Also makes the paths of model folders absolute, so that they hold from any directory."""
    found = {"embedder.prefix": config.embedder.resolved_prefix} if embedding else {}
    if embedding and embedding.revision:
        found["embedder.revision"] = embedding.revision
    for table, settings in (("model", config.model), ("embedder", config.embedder)):
        for key, name in (("name", settings.name), ("path", settings.path)):
            if name and Path(name).expanduser().is_dir():
                found[f"{table}.{key}"] = str(Path(name).expanduser().resolve())
    return config.updated(found)
