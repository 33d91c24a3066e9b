"""One version of the classifier with its models, which it may share with the one before."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from ucpof.config.settings import ModelSettings
from ucpof.inference.model_checks import check_embedder, check_model, open_embedder
from ucpof.inference.pipeline import Pipeline
from ucpof.llm.backends import OpenBackend
from ucpof.llm.backends.protocol import Backend
from ucpof.llm.language_model import LanguageModel
from ucpof.model.embedder import Embedder
from ucpof.training.fitted import Fitted
from ucpof.training.info import Info

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Version:
    pipeline: Pipeline
    backend: Backend | None
    info: Info
    requests: int = 0

    @property
    def name(self) -> str:
        return self.info.fingerprint

    @classmethod
    async def open(cls, fitted: Fitted, old: "Version | None", open_backend: OpenBackend) -> Self:
        """Opens all models now, those behind a fast lane too, and checks the ones that it keeps as well."""

        async def kept_or_new(settings: ModelSettings) -> Backend:
            if old and old.backend and old.pipeline.fitted.config.model == settings:
                return old.backend
            return await open_backend(settings)

        info = await asyncio.to_thread(Info.of, fitted)
        if fitted.config.abstention.max_error and fitted.staleness:
            logger.warning("%s", fitted.staleness)
        embedder = await _embedding(fitted, old) if fitted.uses_embedder else None
        model = await LanguageModel.open(fitted.config, kept_or_new) if fitted.uses_language_model else None
        try:
            pipeline = await Pipeline.of(fitted, embedder, model, open_backend)
            if model:
                await check_model(await pipeline.passes(), fitted)
        except BaseException:
            await _close(model.backend if model else None, old)
            raise
        return cls(pipeline, model.backend if model else None, info)

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        self.requests += 1
        try:
            yield self
        finally:
            self.requests -= 1

    async def retire(self, successor: "Version | None") -> bool:
        """Waits for its requests, and closes what `successor` does not use. True if that frees a model."""
        while self.requests:
            await asyncio.sleep(0.05)
        await _close(self.backend, successor)
        kept = successor._models() if successor else []
        return any(model not in kept for model in self._models())

    def _models(self) -> list[object]:
        return [model for model in (self.backend, self.pipeline.embedder) if model]


async def _embedding(fitted: Fitted, old: Version | None) -> Embedder:
    if old and (embedder := old.pipeline.embedder) and _embedder(old.pipeline.fitted) == _embedder(fitted):
        await check_embedder(embedder, fitted)
        return embedder
    embedder = await open_embedder(fitted)
    embedder.keep_batches_short()
    return embedder


def _embedder(fitted: Fitted) -> object:
    return (
        fitted.config.embedder,
        fitted.config.text,
        [part and part.checksum for part in (fitted.tuned, fitted.exported)],
    )


async def _close(backend: Backend | None, unless_in: Version | None) -> None:
    if backend and not (unless_in and unless_in.backend is backend):
        await backend.aclose()
