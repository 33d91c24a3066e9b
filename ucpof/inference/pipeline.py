"""A fitted classifier's models and index, opened on first use."""

import asyncio
import logging
from dataclasses import dataclass, replace

from ucpof.data.measurements import FirstPass
from ucpof.features.index import ExampleIndex
from ucpof.inference.model_checks import check_embedder, check_model
from ucpof.inference.models import Models
from ucpof.inference.passes import Passes, Query, ReflectionInput
from ucpof.state.fitted import Fitted
from ucpof.state.scorer import Scorer
from ucpof.system.progress import in_chunks, quiet

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runtime:
    fitted: Fitted
    models: Models
    passes: Passes
    index: ExampleIndex
    judge: Scorer

    @classmethod
    async def of(cls, fitted: Fitted, models: Models) -> "Runtime":
        index = await asyncio.to_thread(ExampleIndex, fitted.examples, fitted.vectors)
        passes = models.passes(fitted.prompts, fitted.labels, fitted.judge.end_token)
        return cls(fitted, models, passes, index, fitted.judge)

    @classmethod
    async def open(cls, fitted: Fitted) -> "Runtime":
        logger.info("Opening %s.", fitted.config.model.name)
        if fitted.config.abstention.max_error and fitted.staleness:
            logger.warning("%s", fitted.staleness)
        models = await Models.open(fitted.config, embedder=bool(fitted.examples))
        try:
            runtime = await cls.of(fitted, models)
            if models.embedding:
                await check_embedder(models.embedding, fitted)
            await check_model(runtime.passes, fitted)
            return await runtime.calibrated_on(fitted.batch)
        except BaseException:
            await models.backend.aclose()
            raise

    async def calibrated_on(self, batch: tuple[str, ...]) -> "Runtime":
        """With the first pass's baseline from the texts of `batch`, if there are any."""
        if not batch:
            return self
        probes = await in_chunks("Probe texts", batch, self.passes.probe, quiet)
        return replace(self, judge=replace(self.judge, probes=tuple(probes)))

    async def subject(self, text: str) -> Query:
        return (await self.models.subjects([text], self.fitted.prior, self.fitted.config))[0]

    async def retrieve(self, subject: Query, first: FirstPass) -> ReflectionInput:
        neighbors = await self.index.nearest(subject.vector, self.fitted.prompts.neighbors)
        return ReflectionInput(
            subject, neighbors, self.judge.shown_answer(first, self.fitted.config.decision.weights)
        )


class LazyRuntime:
    """Opens once for all callers. One that is cancelled harms no other, and a failure is tried again."""

    def __init__(self, fitted: Fitted, runtime: Runtime | None = None) -> None:
        self._fitted = fitted
        self._runtime = runtime
        self._opening: asyncio.Task[Runtime] | None = None

    async def get(self) -> Runtime:
        if self._runtime:
            return self._runtime
        opening = self._opening
        if opening is None or opening.done() or opening.get_loop() is not asyncio.get_running_loop():
            opening = self._opening = asyncio.create_task(self._open())
            opening.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(opening)

    async def aclose(self) -> None:
        opening, self._opening = self._opening, None
        if opening and not opening.done() and opening.get_loop() is asyncio.get_running_loop():
            await asyncio.wait([opening])
        runtime, self._runtime = self._runtime, None
        if runtime:
            await runtime.models.backend.aclose()

    async def _open(self) -> Runtime:
        self._runtime = await Runtime.open(self._fitted)
        return self._runtime
