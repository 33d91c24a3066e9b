"""One version of the classifier with its models, which it may share with the one before."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from ucpof.config.settings import ModelSettings
from ucpof.inference.pipeline import Pipeline, starting
from ucpof.llm.backends import open_backend
from ucpof.llm.backends.protocol import Backend
from ucpof.llm.language_model import LanguageModel
from ucpof.model.embedder import Embedder
from ucpof.model.model import Model
from ucpof.training.fitted import Fitted
from ucpof.training.info import Info


@dataclass(eq=False)
class Version:
    fitted: Fitted
    pipeline: Pipeline
    backend: Backend | None
    info: Info
    requests: int = 0

    @property
    def name(self) -> str:
        return self.info.fingerprint

    @classmethod
    async def open(cls, fitted: Fitted, old: "Version | None") -> Self:
        """Opens all models now, those behind a fast lane too, and checks the ones that it keeps as well."""

        async def kept_or_new(settings: ModelSettings) -> Backend:
            if old and old.backend and old.fitted.config.model == settings:
                return old.backend
            return await (fitted.model.open_backend or open_backend)(settings)

        info = await asyncio.to_thread(Info.of, fitted)
        fitted.warn_if_void()
        embedder = await _embedder(fitted, old) if fitted.model.encoder else None
        model, llm = None, fitted.model.llm
        try:
            with starting(fitted.model):
                model = await LanguageModel.open(llm.as_fitted(fitted.config), kept_or_new) if llm else None
            pipeline = await fitted.open(embedder=embedder, language_model=model)
            if llm and model:
                with starting(fitted.model):
                    await llm.check(await pipeline.passes(), fitted.config.model)
        except BaseException:
            await _close(model.backend if model else None, old)
            raise
        return cls(fitted, pipeline, model.backend if model else None, info)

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
        await (_close(self.backend, successor) if self.backend else self.pipeline.aclose())
        kept = successor._models() if successor else []
        return any(model not in kept for model in self._models())

    def _models(self) -> list[object]:
        return [model for model in (self.backend, self.pipeline.embedder) if model]


async def _embedder(fitted: Fitted, old: Version | None) -> Embedder:
    def identity(model: Model) -> object:
        return model.config.embedder, model.config.text, model.encoder and model.encoder.checksum

    kept = old.pipeline.embedder if old and identity(old.fitted.model) == identity(fitted.model) else None
    embedder = await fitted.model.open_embedder(kept)
    embedder.keep_batches_short()
    return embedder


async def _close(backend: Backend | None, unless_in: Version | None) -> None:
    if backend and not (unless_in and unless_in.backend is backend):
        await backend.aclose()
