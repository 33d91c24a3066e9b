"""Keeps one classifier busy with a job's texts."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from ucpof.data.texts import Item
from ucpof.errors import CallLimitError, InputError, ScoringError
from ucpof.inference.pipeline import Pipeline
from ucpof.jobs.answers import AnswerFields, Batches, Key, answered, failed
from ucpof.system import blocking
from ucpof.training.fitted import Fitted

# The student reads so many texts at once. A task for each would take longer than its answer.
_STUDENT_BATCH = 128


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
    unread, waiting = iter(items), deque[tuple[Key, Item]]()
    running, rest = dict[asyncio.Task[AnswerFields], Key](), pipeline.without_student()

    async def advance() -> set[asyncio.Task[AnswerFields]]:
        while waiting and len(running) < concurrency:
            key, item = waiting.popleft()
            running[asyncio.create_task(_answer(rest, item))] = key
        return (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0]

    async def stop() -> None:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    def answer_until(most_left: int) -> Batches[Key]:
        while len(running) + len(waiting) > most_left:
            done = blocking.wait(advance())
            yield [(running.pop(task), task.result()) for task in done if not task.exception()]
            for task in done:
                task.result()  # What stops the job does so only once the good answers are handed on.

    try:
        while batch := list(islice(unread, _STUDENT_BATCH if pipeline.has_student else 1)):
            found = list(zip(batch, pipeline.by_student([item for _, item in batch]), strict=True))
            waiting.extend(entry for entry, result in found if not result)
            if sure := [(key, answered(result.prediction)) for (key, _), result in found if result]:
                yield sure
            yield from answer_until(concurrency - 1)
        yield from answer_until(0)
    finally:
        blocking.wait(stop())


async def _answer(pipeline: Pipeline, item: Item) -> AnswerFields:
    try:
        return answered((await pipeline.run_or_blame(item)).prediction)
    except CallLimitError:
        return answered((await pipeline.best_guess(item)).prediction)
    except (ScoringError, InputError) as error:
        return failed(str(error))
