"""The algorithm. Serving, jobs, evaluation, audits and benchmarks all classify through `Pipeline.run`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

from ucpof.data.measurements import FirstPass, HeadResult, Reflection
from ucpof.data.prediction import Prediction
from ucpof.data.texts import Item
from ucpof.errors import BackendError, InputError, ScoringError, UcpofError, UnexpectedError
from ucpof.model.embedder import Embedder
from ucpof.model.model import Model
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.queries import Query, QueryMaker
from ucpof.system.concurrency import Lazy, Limiter
from ucpof.system.progress import quiet

if TYPE_CHECKING:
    from ucpof.llm.fitted import FittedLlm
    from ucpof.llm.language_model import LanguageModel
    from ucpof.llm.passes import Passes, ReflectionInput

logger = logging.getLogger(__name__)


class Result(NamedTuple):
    """A prediction, and what was measured on the way. Where the head answered, `first` is no `FirstPass`."""

    prediction: Prediction
    query: Query
    first: HeadResult
    reflection: Reflection | None


@dataclass(frozen=True)
class Pipeline:
    """A model that is ready to run. Its language model opens when a text first needs it."""

    model: Model
    embedder: Embedder | None
    index: ExampleIndex
    language_model: "Lazy[Passes]"
    limiter: Limiter

    async def run(self, item: Item) -> Result:
        """Score, gate, retrieve, reflect, decide."""
        query, llm = await self.query(item), self.model.llm
        if not llm or llm.scorer.skips(query, self.model.rules):
            return self._decide(query, query.alone())
        passes = await self.passes()
        async with self.limiter.slot():
            [first] = await passes.first([query])
            uncertain = llm.scorer.triggers(first, llm.policy, self.model.calibration.cutoff)
            if not (uncertain and llm.prompts.neighbors):
                return self._decide(query, first)
            context = await self.retrieve(query, first)
            [reflection] = await passes.reflect(
                [context], llm.needs_content_free, llm.policy.needs_added_logprobs
            )
            return self._decide(query, first, reflection)

    async def query(self, item: Item) -> Query:
        """Embeds the text, and applies the head."""
        return (await QueryMaker.of(self.model, self.embedder)([item]))[0]

    async def passes(self) -> "Passes":
        passes = await self.language_model.get()
        return replace(passes, model=replace(passes.model, reader=self.model.reader))

    async def retrieve(self, query: Query, first: FirstPass) -> "ReflectionInput":
        llm = _require_llm(self.model)
        neighbors = await self.index.nearest(query.vector, llm.prompts.neighbors)
        return llm.reflection_input(query, first, neighbors, self.model.config)

    def _decide(self, query: Query, first: HeadResult, reflection: Reflection | None = None) -> Result:
        prediction = self.model.scorer.predict(first, reflection, self.model.rules)
        logger.debug("Classified a text: LSFU %s, %d tokens.", prediction.uncertainty, prediction.tokens)
        return Result(prediction, query, first, reflection)

    @classmethod
    async def open(
        cls,
        model: Model,
        index: ExampleIndex | None = None,
        *,
        embedder: Embedder | None = None,
        language_model: "LanguageModel | None" = None,
    ) -> Self:
        """Takes over the models that are open already, and checks that the others are those of the fit."""
        embedder = (embedder or await model.open_embedder()) if model.encoder else None
        if embedder and model.llm and model.llm.policy.fast_lane:
            embedder.use_own_thread()

        async def open_passes() -> "Passes":
            return await _require_llm(model).open(model)

        passes = model.llm.passes(language_model, model.labels) if model.llm and language_model else None
        limiter = Limiter(model.config.serving.concurrency)
        return cls(model, embedder, index or ExampleIndex(), Lazy(open_passes, passes), limiter)

    async def calibrated_on(self, batch: Sequence[str]) -> Self:
        """With the first pass's baseline from the texts of `batch`, if there are any."""
        if not (batch and (llm := self.model.llm)):
            return self
        probes = await self.limiter.in_chunks("", batch, (await self.passes()).probe, quiet)
        return self._with_llm(replace(llm, scorer=replace(llm.scorer, probes=tuple(probes))))

    async def run_or_blame(self, item: Item) -> Result:
        """As `run`, but a ScoringError is sure to be the text's fault.

        A text is at fault where it fails twice, and the model answers an easy one in between.
        """
        try:
            return await self._attempt(item)
        except (ScoringError, InputError):
            llm = self.model.llm
            whole = self._with_llm(replace(llm, policy=replace(llm.policy, fast_lane=None))) if llm else self
        try:
            await whole._attempt(self.model.task.easy_item)
        except ScoringError as error:
            raise BackendError(f"The model fails on any text: {error}") from error
        return await self._attempt(item)

    async def aclose(self) -> None:
        if passes := await self.language_model.release():
            await passes.backend.aclose()

    async def _attempt(self, item: Item) -> Result:
        try:
            return await self.run(item)
        except UcpofError:
            raise
        except Exception as error:  # Whatever one odd text sets off must not hold up the others.
            raise UnexpectedError(f"{type(error).__name__}: {error}") from error

    def _with_llm(self, llm: "FittedLlm") -> Self:
        return replace(self, model=replace(self.model, llm=llm))


def _require_llm(model: Model) -> "FittedLlm":
    if not model.llm:
        raise InputError(
            "This classifier uses no language model, so it has no prompts. To give it one, refit it with "
            "the setting fast_lane.max_loss=0."
        )
    return model.llm
