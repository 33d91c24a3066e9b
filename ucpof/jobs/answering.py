"""Keeps one classifier busy, and tells a text that it fails on from a model that fails on all."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from ucpof.data.texts import Item
from ucpof.errors import BackendError, ConfigError, SetupError, UcpofError
from ucpof.inference.pipeline import Pipeline
from ucpof.jobs.answers import AnswerFields, Batches, Key, answered, failed
from ucpof.llm.backends import OpenBackend
from ucpof.system import blocking
from ucpof.training.fitted import Fitted

_FATAL_ERRORS = (BackendError, ConfigError, SetupError)


def open_pipeline(fitted: Fitted, open_backend: OpenBackend) -> Pipeline:
    """With its models loaded, so that a failure to load is never blamed on a text."""
    return blocking.wait(Pipeline.open(fitted, open_backend))


@contextmanager
def opened(fitted: Fitted, open_backend: OpenBackend) -> Iterator[Pipeline]:
    pipeline = open_pipeline(fitted, open_backend)
    try:
        yield pipeline
    finally:
        blocking.wait(pipeline.aclose())


def score_locally(
    fitted: Fitted, items: Iterable[tuple[Key, Item]], open_backend: OpenBackend
) -> Batches[Key]:
    with opened(fitted, open_backend) as pipeline:
        yield from answer_items(pipeline, items)


def answer_items(pipeline: Pipeline, items: Iterable[tuple[Key, Item]]) -> Batches[Key]:
    serving = pipeline.fitted.config.serving
    concurrency = min(serving.concurrency, serving.max_pending)
    waiting = iter(items)
    running: dict[asyncio.Task[AnswerFields], Key] = {}

    async def advance(fresh: list[tuple[Key, Item]]) -> set[asyncio.Task[AnswerFields]]:
        running.update({asyncio.create_task(_answer(pipeline, item)): key for key, item in fresh})
        return (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0]

    async def stop() -> None:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    try:
        while (fresh := list(islice(waiting, concurrency - len(running)))) or running:
            done = blocking.wait(advance(fresh))
            yield [(running.pop(task), task.result()) for task in done if not task.exception()]
            for task in done:
                task.result()  # What stops the job does so only once the good answers are handed on.
    finally:
        blocking.wait(stop())


async def _answer(pipeline: Pipeline, item: Item) -> AnswerFields:
    """A text gets an error only where it fails twice while the model still works on another."""
    if "error" not in (answer := await _attempt(pipeline, item)):
        return answer
    if "error" in (canary := await _attempt(pipeline.without_fast_lane(), pipeline.fitted.task.canary)):
        raise BackendError(f"The model fails on any text: {canary['error']}")
    return await _attempt(pipeline, item)


async def _attempt(pipeline: Pipeline, item: Item) -> AnswerFields:
    try:
        return answered((await pipeline.run(item)).prediction)
    except _FATAL_ERRORS:
        raise
    except Exception as error:  # Whatever one odd text sets off must not hold up the rest for ever.
        return failed(str(error) if isinstance(error, UcpofError) else f"{type(error).__name__}: {error}")
