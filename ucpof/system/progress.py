"""Works through a list, and says how far it is."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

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
