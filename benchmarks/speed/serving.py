"""What the gate and the fast lane save, and whether many single calls do as well as one batch."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from benchmarks.compare.ours import FAST_LANE, fit_once
from benchmarks.meters import now
from benchmarks.sets import read
from benchmarks.speed.setup import Setup
from ucpof import Classifier, Prediction
from ucpof.llm.gate import ALWAYS
from ucpof.training.fitted import Fitted
from ucpof.training.tuning import tuned

_CALLERS = 64
_TEXTS = 100
_TICK = 0.002

Way = Callable[[Classifier, list[str]], Awaitable[list[Prediction]]]


def measure(setup: Setup) -> dict[str, Any]:
    fitted, _ = fit_once(read(setup.data / "few.jsonl"), setup.config, setup.folder / "serving")
    texts = [row.text for row in read(setup.data / "sample.jsonl")[:_TEXTS]]
    always = tuned(fitted, {"gate": {"threshold": ALWAYS}}, None)
    lane = tuned(fitted, {"fast_lane": {"max_loss": FAST_LANE}}, None)
    ways = {
        "batch": (fitted, Classifier.classify_many),
        "callers": (fitted, _from_many_callers),
        "always_retrieving": (always, Classifier.classify_many),
        "fast_lane": (lane, Classifier.classify_many),
    }
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in ways}
    for name in (*ways, "callers", "batch"):  # These two differ by less than a machine drifts.
        runs[name].append(asyncio.run(_run(*ways[name], texts)))
    found = {
        name: {
            "texts_a_second": len(own) * len(texts) / sum(run["seconds"] for run in own),
            "tokens_a_text": own[0]["tokens"] / len(texts),
            "longest_stall_ms": 1000 * max(run["stall"] for run in own),
        }
        for name, own in runs.items()
    }
    speed = {name: each["texts_a_second"] for name, each in found.items()}
    return found | {
        "times_always_retrieving": speed["batch"] / speed["always_retrieving"],
        "callers_share_of_batch": speed["callers"] / speed["batch"],
        "fast_lane_times_batch": speed["fast_lane"] / speed["batch"],
    }


async def _from_many_callers(classifier: Classifier, texts: list[str]) -> list[Prediction]:
    waiting = iter(texts)

    async def caller() -> list[Prediction]:
        return [await classifier.classify(text) for text in waiting]

    return [
        each for answers in await asyncio.gather(*(caller() for _ in range(_CALLERS))) for each in answers
    ]


async def _run(fitted: Fitted, way: Way, texts: list[str]) -> dict[str, float]:
    stalls = [0.0]

    async def watch() -> None:
        while True:
            before = time.perf_counter()
            await asyncio.sleep(_TICK)
            stalls.append(time.perf_counter() - before - _TICK)

    async with Classifier(fitted) as classifier:
        watcher, began = asyncio.create_task(watch()), now()
        predictions = await way(classifier, texts)
        seconds = now() - began
        watcher.cancel()
    return {"seconds": seconds, "tokens": sum(each.tokens for each in predictions), "stall": max(stalls)}
