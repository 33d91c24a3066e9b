"""How the time of a fit grows from 1,000 to 10,000 examples, on varied texts and on templated ones."""

import asyncio
import random
from collections import Counter
from typing import Any

from benchmarks.meters import now
from benchmarks.sets import read
from benchmarks.speed.setup import SHORT_FIT, Setup
from ucpof import Classifier, Config

SIZES = (1000, 10_000)
MAX_TIME_RATIO = 12
# The first two are close in meaning and yet no near-duplicates, which is the most work to find out.
_TEMPLATES = {
    "shipped": "Your order {} has been shipped and will arrive within three working days",
    "delayed": "Your order {} is held up at the depot and will arrive within nine working days",
    "billing": "Payment for invoice {} was declined by your bank, please try another card",
}

Rows = list[tuple[str, Any]]


def _varied(setup: Setup, count: int) -> Rows:
    return [(row.text, row.label) for row in random.Random(0).sample(read(setup.data / "train.jsonl"), count)]


def _templated(count: int) -> Rows:
    labels = random.Random(0).choices(list(_TEMPLATES), k=count)
    return [(_TEMPLATES[label].format(100_000 + 37 * row), label) for row, label in enumerate(labels)]


async def _fit(rows: Rows, config: Config) -> dict[str, float]:
    """Seconds in all, and for each stage. Opening the models is left out, being the same at any size."""
    seconds, last = Counter[str](), list[tuple[str, float]]()

    def progress(stage: str, done: int = 0, total: int = 0) -> None:
        for before, began in last:
            seconds[before] += now() - began
        last[:] = [(stage, now())]

    async with await Classifier.fit(*zip(*rows, strict=True), config=config, progress=progress):
        progress("")
    return {"all": seconds.total(), **seconds}


def measure(setup: Setup) -> dict[str, Any]:
    config = Config.load("cpu", SHORT_FIT | setup.settings)
    asyncio.run(_fit(_templated(30), config))  # The first fit also pays for imports.
    results = {}
    for kind, rows in (("varied", _varied(setup, max(SIZES))), ("templated", _templated(max(SIZES)))):
        seconds = {str(size): asyncio.run(_fit(rows[:size], config)) for size in SIZES}
        small, large = (stages["all"] for stages in seconds.values())
        results[kind] = {"seconds": seconds, "ratio": large / small, "met": large <= MAX_TIME_RATIO * small}
    return results
