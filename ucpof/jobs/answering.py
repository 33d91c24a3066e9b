"""Keeps one classifier busy with a job's texts."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ucpof.data.texts import Item
from ucpof.errors import CallLimitError, InputError, ScoringError
from ucpof.inference.pipeline import Pipeline
from ucpof.jobs.answers import AnswerFields, Batches, Key, answered, failed
from ucpof.system import blocking
from ucpof.training.fitted import Fitted

_MAX_QUICK = 1000


@contextmanager
def opened(fitted: Fitted) -> Iterator[Pipeline]:
    pipeline = blocking.wait(fitted.ready())
    try:
        yield pipeline
    finally:
        blocking.wait(pipeline.aclose())


def score_locally(fitted: Fitted, items: Iterable[tuple[Key, Item]]) -> Batches[Key]:
    with opened(fitted) as pipeline:
        yield from answer_items(pipeline, items)


def answer_items(pipeline: Pipeline, items: Iterable[tuple[Key, Item]]) -> Batches[Key]:
    serving = pipeline.model.config.serving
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
        while True:
            fresh, quick = _take(pipeline, waiting, concurrency - len(running))
            if quick:
                yield quick
            if not (fresh or running):
                if quick:
                    continue
                return
            done = blocking.wait(advance(fresh))
            yield [(running.pop(task), task.result()) for task in done if not task.exception()]
            for task in done:
                task.result()  # What stops the job does so only once the good answers are handed on.
    finally:
        blocking.wait(stop())


def _take(
    pipeline: Pipeline, items: Iterator[tuple[Key, Item]], most: int
) -> tuple[list[tuple[Key, Item]], list[tuple[Key, AnswerFields]]]:
    """Up to `most` texts for the embedder, and the student's answers for those in between.

    A task and a change of threads would take longer than the student itself.
    """
    left, quick = list[tuple[Key, Item]](), list[tuple[Key, AnswerFields]]()
    while len(left) < most and len(quick) < _MAX_QUICK and (entry := next(items, None)):
        if pipeline.has_student and (result := pipeline.by_student(entry[1])):
            quick.append((entry[0], answered(result.prediction)))
        else:
            left.append(entry)
    return left, quick


async def _answer(pipeline: Pipeline, item: Item) -> AnswerFields:
    try:
        return answered((await pipeline.run_or_blame(item)).prediction)
    except CallLimitError:
        return answered((await pipeline.best_guess(item)).prediction)
    except (ScoringError, InputError) as error:
        return failed(str(error))
