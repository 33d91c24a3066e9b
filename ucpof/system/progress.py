"""Works through a list, and says how far it is."""

import logging
import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# The command line shows this logger's messages.
forecast = logging.getLogger("ucpof.forecast")

CHUNK_SIZE = 8

# Called with a stage's name, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]


def quiet(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


async def in_chunks(
    stage: str,
    items: Sequence[Item],
    work: Callable[[Sequence[Item]], Awaitable[Sequence[Result]]],
    progress: Progress,
    size: int = CHUNK_SIZE,
) -> list[Result]:
    """One chunk at a time: in half precision a text's company changes its rounding, and a seed must not."""
    results: list[Result] = []
    for start in range(0, len(items), size):
        progress(stage, start, len(items))
        results += await work(items[start : start + size])
    if items:
        progress(stage, len(items), len(items))
    return results


async def collect(
    stage: str, results: AsyncGenerator[Result, None], total: int, progress: Progress
) -> list[Result]:
    """All of `results`, each counted as it arrives."""
    done: list[Result] = []
    async with aclosing(results):
        progress(stage, 0, total)
        async for result in results:
            done.append(result)
            progress(stage, len(done), total)
    return done


def announce(fine_tuning: float, language_model: Sequence[float]) -> None:
    """Says how long a fit should take. `language_model` has the least and the most seconds, or is empty."""
    least, most = (fine_tuning + each(language_model, default=0) for each in (min, max))
    parts = [f"{_duration(fine_tuning, fine_tuning)} to fine-tune the embedder"] if fine_tuning else []
    if language_model:
        parts.append(f"{_duration(least - fine_tuning, most - fine_tuning)} for the language model")
    if parts:
        detail = f": {', and '.join(parts)}" if len(parts) > 1 else ""
        forecast.info("Fitting should take about %s more%s.", _duration(least, most), detail)


def _duration(least: float, most: float) -> str:
    size, unit = (60, "minutes") if most > 100 else (1, "seconds")
    numbers = dict.fromkeys(str(math.ceil(each / size)) for each in (max(least, 2), max(most, 2)))
    return f"{' to '.join(numbers)} {unit}"
