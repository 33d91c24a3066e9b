"""The algorithm. Serving, jobs, evaluation, audits and benchmarks all classify through `Pipeline.run`."""

import asyncio
import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

from ucpof.data.measurements import FirstPass, HeadResult, Reflection
from ucpof.data.prediction import Prediction
from ucpof.data.texts import Item
from ucpof.errors import InputError
from ucpof.inference.model_checks import check_model, open_embedder
from ucpof.llm.backends import OpenBackend, open_backend
from ucpof.llm.language_model import LanguageModel
from ucpof.llm.multi_label import passes_for
from ucpof.llm.passes import Passes, ReflectionInput
from ucpof.llm.scorer import Scorer
from ucpof.model.embedder import Embedder
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.queries import Query, QueryMaker
from ucpof.system.concurrency import Lazy, Limiter
from ucpof.system.progress import quiet
from ucpof.training.fitted import Fitted

logger = logging.getLogger(__name__)


class Result(NamedTuple):
    """A prediction, and what was measured on the way. In the fast lane, `first` is no `FirstPass`."""

    prediction: Prediction
    query: Query
    first: HeadResult
    reflection: Reflection | None


@dataclass(frozen=True)
class Pipeline:
    """A classifier with its models. With a fast lane, the language model opens when a text needs it."""

    fitted: Fitted
    embedder: Embedder | None
    index: ExampleIndex
    language_model: Lazy[Passes]
    scorer: Scorer
    limiter: Limiter

    async def run(self, item: Item) -> Result:
        """Score, gate, retrieve, reflect, decide."""
        policy = self.fitted.policy
        query = await self.query(item)
        if self.scorer.skips(query, policy):
            return self._decide(query, query.alone())

        passes = await self.passes()
        async with self.limiter.slot():
            [first] = await passes.first([query])
            if not (self.fitted.prompts.neighbors and self.scorer.triggers(first, policy)):
                return self._decide(query, first)

            context = await self.retrieve(query, first)
            return self._decide(query, first, await self._reflect(passes, context))

    async def query(self, item: Item) -> Query:
        """Embeds the text, and applies the prior."""
        return (await QueryMaker.of(self.fitted, self.embedder)([item]))[0]

    async def passes(self) -> Passes:
        if not self.fitted.uses_language_model:
            raise InputError(
                "This classifier uses no language model, so it has no prompts. To give it one, run "
                "`ucpof refit DIR --set fast_lane.max_loss=0`."
            )
        return await self.language_model.get()

    async def retrieve(self, query: Query, first: FirstPass) -> ReflectionInput:
        neighbors = await self.index.nearest(query.vector, self.fitted.prompts.neighbors)
        shown = self.scorer.shown_answer(first, self.fitted.config.decision.weights)
        return ReflectionInput(replace(query, shortlist=first.shortlist), neighbors, shown)

    async def _reflect(self, passes: Passes, context: ReflectionInput) -> Reflection:
        """What has no weight is not scored."""
        policy = self.fitted.policy
        content_free = self.scorer.calibrated and policy.needs_content_free
        return (await passes.reflect([context], content_free, policy.needs_added_logprobs))[0]

    def _decide(self, query: Query, first: HeadResult, reflection: Reflection | None = None) -> Result:
        prediction = self.scorer.predict(first, reflection, self.fitted.policy)
        logger.debug("Classified a text: LSFU %s, %d tokens.", prediction.uncertainty, prediction.tokens)
        return Result(prediction, query, first, reflection)

    @classmethod
    async def of(
        cls,
        fitted: Fitted,
        embedder: Embedder | None,
        model: LanguageModel | None,
        open_backend: OpenBackend,
    ) -> Self:
        """From the models that are open already."""
        if embedder and fitted.policy.fast_lane:
            embedder.use_own_thread()
        index = await asyncio.to_thread(ExampleIndex, fitted.examples, fitted.vectors)
        passes = Lazy(partial(_open_passes, fitted, open_backend), _passes(fitted, model) if model else None)
        return cls(fitted, embedder, index, passes, fitted.scorer, Limiter(fitted.config.serving.concurrency))

    @classmethod
    async def open(cls, fitted: Fitted, open_backend: OpenBackend = open_backend) -> Self:
        """Opens the models that every text needs, and checks that they are the ones that were fitted."""
        if fitted.config.abstention.max_error and fitted.staleness:
            logger.warning("%s", fitted.staleness)
        embedder = await open_embedder(fitted) if fitted.uses_embedder else None
        pipeline = await cls.of(fitted, embedder, None, open_backend)
        try:
            if fitted.policy.fast_lane is None:
                await pipeline.passes()
            return await pipeline.calibrated_on(fitted.batch)
        except BaseException:
            await pipeline.aclose()
            raise

    async def calibrated_on(self, batch: tuple[str, ...]) -> Self:
        """With the first pass's baseline from the texts of `batch`, if there are any."""
        if not (batch and self.fitted.uses_language_model):
            return self
        probes = await self.limiter.in_chunks("Probe texts", batch, (await self.passes()).probe, quiet)
        return replace(self, scorer=replace(self.scorer, probes=tuple(probes)))

    def without_fast_lane(self) -> Self:
        """The same open models, with every text going to all that the classifier uses."""
        policy = replace(self.fitted.policy, fast_lane=None if self.fitted.uses_language_model else 0.0)
        return replace(self, fitted=replace(self.fitted, policy=policy))

    async def aclose(self) -> None:
        if passes := await self.language_model.release():
            await passes.backend.aclose()


def _passes(fitted: Fitted, model: LanguageModel) -> Passes:
    return passes_for(fitted.task)(model, fitted.prompts, fitted.labels, fitted.scorer.end_token, fitted.task)


async def _open_passes(fitted: Fitted, open_backend: OpenBackend) -> Passes:
    logger.info("Opening %s.", fitted.config.model.name)
    passes = _passes(fitted, await LanguageModel.open(fitted.config, open_backend))
    try:
        await check_model(passes, fitted)
    except BaseException:
        await passes.backend.aclose()
        raise
    return passes
