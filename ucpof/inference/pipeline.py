"""The algorithm. Serving, jobs, evaluation, audits and benchmarks all classify through `Pipeline.run`."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

from ucpof.data.groups import with_group
from ucpof.data.measurements import FirstPass, HeadResult, Reflection
from ucpof.data.prediction import Prediction
from ucpof.data.texts import Item
from ucpof.errors import BackendError, InputError, ScoringError, ServerDownError, UcpofError, UnexpectedError
from ucpof.model.embedder import Embedder
from ucpof.model.model import Model
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.queries import Query, QueryMaker
from ucpof.system.concurrency import Lazy, Limiter
from ucpof.system.outage import Outage, hurrying
from ucpof.system.progress import quiet
from ucpof.system.scheduling import Batcher
from ucpof.system.threads import WORKER

if TYPE_CHECKING:
    from ucpof.llm.fitted import FittedLlm
    from ucpof.llm.language_model import LanguageModel
    from ucpof.llm.passes import Passes, ReflectionInput

logger = logging.getLogger(__name__)

_WHILE_DOWN = "Doubtful texts abstain until the language model answers again."
_STUDENT_CHARACTERS = 5000  # Of one batch, which keeps other work waiting.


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
    outage: Outage = field(default_factory=Outage)

    async def run(self, item: Item) -> Result:
        """Score, gate, retrieve, reflect, decide.

        A model without log-probabilities has no first pass to give, so there the fast lane is the gate.
        """
        if self.has_student and (result := (await self._student.submit([item]))[0]):
            return result
        query, llm = await self.query(item), self.model.llm
        if not llm or llm.scorer.skips(query, self.model.rules):
            return self._decide(query, query.alone())
        passes = await self.passes()
        async with self.limiter.slot():
            [first] = await passes.first([query])
            uncertain = llm.scorer.triggers(first, llm.policy, self.model.calibration.cutoff)
            if not (uncertain and llm.can_reflect):
                return self._decide(query, first)
            context = await self.retrieve(query, first)
            [reflection] = await passes.reflect(
                [context], llm.needs_content_free, llm.policy.needs_added_logprobs
            )
            return self._decide(query, first, reflection)

    @cached_property
    def has_student(self) -> bool:
        return bool(self.model.student and self.model.student.curve.percent)

    def by_student(self, items: Sequence[Item]) -> list[Result | None]:
        """None for a text that the embedder has to answer. It blocks."""
        queries, model = self._queries.without_embedding(items), self.model
        sure = list(filter(None, queries))
        found = iter(model.scorer.predict_by_head(sure, model.calibration) if sure else ())
        return [
            Result(with_group(next(found), model.groups), each, each, None) if each else None
            for each in queries
        ]

    def without_student(self) -> Self:
        return replace(self, model=replace(self.model, student=None))

    async def query(self, item: Item) -> Query:
        """Embeds the text, and applies the head. Only measuring needs the student's answer beside that."""
        return (await replace(self._queries, student=None)([item]))[0]

    @cached_property
    def _student(self) -> Batcher[Item, Result | None]:
        return Batcher(self.by_student, lambda item: len(item.text), _STUDENT_CHARACTERS, WORKER)

    @cached_property
    def _queries(self) -> QueryMaker:
        return QueryMaker.of(self.model, self.embedder)

    async def passes(self) -> "Passes":
        self.outage.check()
        if (bill := self.model.bill) and not bill.left:
            bill.charge()
        passes = await self.language_model.get()
        return replace(passes, model=replace(passes.model, reader=self.model.reader))

    async def retrieve(self, query: Query, first: FirstPass) -> "ReflectionInput":
        llm = _require_llm(self.model)
        neighbors = await self.index.nearest(query.vector, llm.prompts.neighbors)
        return llm.reflection_input(query, first, neighbors, self.model.config)

    def _decide(self, query: Query, first: HeadResult, reflection: Reflection | None = None) -> Result:
        prediction = self.model.scorer.predict(first, reflection, self.model.rules)
        logger.debug("Classified a text: LSFU %s, %d tokens.", prediction.uncertainty, prediction.tokens)
        return Result(with_group(prediction, self.model.groups), query, first, reflection)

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

    async def serve(self, item: Item, run: Callable[[Item], Awaitable[Result]] | None = None) -> Result:
        """As `run`, but a server that only gets the doubtful texts cannot fail them: they abstain."""
        if not _outlasts_server(self.model):
            return await (run or self.run)(item)
        try:
            with hurrying():
                return await self._attempt(item)
        except BackendError as error:
            if self.outage.begin():
                logger.warning("%s %s", _WHILE_DOWN, error)
        except ScoringError:  # A server's refusal may quote the text.
            logger.warning("The language model failed on a text, which abstains.")
        return await self.best_guess(item)

    async def best_guess(self, item: Item) -> Result:
        """The head's answer as an abstention, for a text that the language model should have had."""
        query = await self.query(item)
        result = self._decide(query, query.alone())
        reason = result.prediction.abstention_reason or "unsure"
        return result._replace(
            prediction=replace(result.prediction, abstained=True, abstention_reason=reason)
        )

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
            await whole.without_student()._attempt(self.model.task.easy_item)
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


@contextmanager
def starting(model: Model) -> Iterator[None]:
    """Around opening the language model in advance. A server that is merely down is tried again later."""
    if not _outlasts_server(model):
        yield
        return
    try:
        with hurrying():
            yield
    except ServerDownError as error:
        logger.warning("%s %s", _WHILE_DOWN, error)


def _outlasts_server(model: Model) -> bool:
    return bool(model.llm and model.llm.policy.fast_lane and model.config.model.url)


def _require_llm(model: Model) -> "FittedLlm":
    if not model.llm:
        raise InputError(
            "This classifier uses no language model, so it has no prompts. To give it one, refit it with "
            "the setting fast_lane.max_loss=0."
        )
    return model.llm
