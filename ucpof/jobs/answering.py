"""Keeps one classifier busy, and tells a text that it fails on from a model that fails on all."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from ucpof.classifier import Classifier
from ucpof.errors import BackendError, ConfigError, SetupError, UcpofError
from ucpof.jobs.answers import Answer, Key, Waves, answered, failed
from ucpof.jobs.items import classify_item, harmless_item
from ucpof.state.fitted import Fitted
from ucpof.system import blocking

_NO_FAULT_OF_THE_TEXT = (BackendError, ConfigError, SetupError)


def open_classifier(fitted: Fitted) -> Classifier:
    """With its models loaded, so that a failure to load is never blamed on a text."""
    return blocking.wait(Classifier(fitted).__aenter__())


@contextmanager
def opened(fitted: Fitted) -> Iterator[Classifier]:
    classifier = open_classifier(fitted)
    try:
        yield classifier
    finally:
        blocking.wait(classifier.aclose())


def score_here(fitted: Fitted, texts: Iterable[tuple[Key, str]]) -> Waves[Key]:
    with opened(fitted) as classifier:
        yield from answer_texts(classifier, texts)


def answer_texts(classifier: Classifier, texts: Iterable[tuple[Key, str]]) -> Waves[Key]:
    serving = classifier.config.serving
    width = min(serving.concurrency, serving.max_pending)
    waiting = iter(texts)
    running: dict[asyncio.Task[Answer], Key] = {}

    async def advance(fresh: list[tuple[Key, str]]) -> set[asyncio.Task[Answer]]:
        running.update({asyncio.create_task(_answer(classifier, text)): key for key, text in fresh})
        return (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0]

    async def stop() -> None:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    try:
        while (fresh := list(islice(waiting, width - len(running)))) or running:
            done = blocking.wait(advance(fresh))
            yield [(running.pop(task), task.result()) for task in done if not task.exception()]
            for task in done:
                task.result()  # What stops the job does so only once the good answers are handed on.
    finally:
        blocking.wait(stop())


async def _answer(classifier: Classifier, text: str) -> Answer:
    """A text gets an error only where it fails twice while the model still works on another."""
    if "error" not in (answer := await _attempt(classifier, text)):
        return answer
    if "error" in (probe := await _attempt(classifier._without_fast_lane(), harmless_item(classifier))):
        raise BackendError(f"The model fails on any text: {probe['error']}")
    return await _attempt(classifier, text)


async def _attempt(classifier: Classifier, text: str) -> Answer:
    try:
        return answered(await classify_item(classifier, text))
    except _NO_FAULT_OF_THE_TEXT:
        raise
    except Exception as error:  # Whatever one odd text sets off must not hold up the rest for ever.
        return failed(str(error) if isinstance(error, UcpofError) else f"{type(error).__name__}: {error}")
