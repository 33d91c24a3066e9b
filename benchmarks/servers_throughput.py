"""What texts in flight gain, and what overload costs, against a server with a fixed latency.

python -m benchmarks.servers_throughput

The classifier is a real one, with the `cpu` preset's tokenizer and embedder. Only the server is made up.
"""

import argparse
import asyncio
import gc
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.servers_stand_in import stand_in
from tests.sample_data import LABELS, NEW_TEXTS, TEXTS
from ucpof import Classifier, Config, OverloadedError

GATES = {
    "none": {"retrieval.neighbors": 0},
    "some": {"gate.trigger_rate": 0.25},
    "all": {"gate.threshold": -10},
}
# Unfitted weights score the five content-free texts in each reflection, which is the most calls.
SETTINGS = {"decision.weights": "unfitted", "fitting.layout_texts": 0}
IN_FLIGHT, REPEATS = 32, 32
SAMPLE = NEW_TEXTS[::2]
CAPACITY, OVERLOAD = 32, 5
SETTLED, BURSTS = 3, 30

MIN_GAIN = 20
MAX_MEMORY = 1.02


async def fit(config: Config, folder: Path) -> None:
    async with await Classifier.fit(TEXTS, LABELS, config=config) as classifier:
        classifier.save(folder)


async def throughput(folder: Path, url: str, in_flight: int, texts: list[str]) -> tuple[float, float, float]:
    """Texts a second, the client's processor seconds a text, and the share of texts that were reflected."""
    async with Classifier.load(folder, {"model.url": url, "serving.concurrency": in_flight}) as classifier:
        await classifier.classify_many(texts[:in_flight])
        start, busy = time.perf_counter(), time.process_time()
        predictions = await classifier.classify_many(texts)
        seconds, busy = time.perf_counter() - start, time.process_time() - busy
    return len(texts) / seconds, busy / len(texts), float(np.mean([p.reflected for p in predictions]))


async def overload(folder: Path, url: str) -> bool:
    """Python's blocks are counted too, since a small leak hides in memory that was freed before."""
    refusals, memory, blocks = [], [], []

    async def call(text: str) -> None:
        start = time.perf_counter()
        try:
            await classifier.classify(text)
        except OverloadedError:
            refusals.append(time.perf_counter() - start)

    async with Classifier.load(folder, {"model.url": url, "serving.max_pending": CAPACITY}) as classifier:
        for burst in range(BURSTS):
            await asyncio.gather(*(call(f"parcel {burst} {n}") for n in range(OVERLOAD * CAPACITY)))
            if burst + 1 in (SETTLED, BURSTS):
                gc.collect()
                memory.append(psutil.Process().memory_info().rss / 2**20)
                blocks.append(sys.getallocatedblocks())
    excess = BURSTS * (OVERLOAD - 1) * CAPACITY
    print(
        f"\n{BURSTS} bursts of {OVERLOAD * CAPACITY} calls at a capacity of {CAPACITY}: {len(refusals):,} of "
        f"{excess:,} excess calls raised OverloadedError, the slowest after {1000 * max(refusals):.2f} ms.\n"
        f"From burst {SETTLED} to the last, memory went from {memory[0]:.0f} to {memory[1]:.0f} MiB, and "
        f"Python's allocated blocks from {blocks[0]:,} to {blocks[1]:,}."
    )
    return len(refusals) == excess and all(last <= MAX_MEMORY * first for first, last in (memory, blocks))


async def measure(config: Config, root: str, latency: float, scratch: Path) -> bool:
    url, gains = f"{root}/{latency}", []
    print(f"{1000 * latency:.0f} ms a call, {config.model.connections} connections.\n")
    print(f"| Reflected | Texts a second, 1 in flight | {IN_FLIGHT} in flight | Gain | Client CPU a text |")
    print("|---|---|---|---|---|")
    for name, gate in GATES.items():
        await fit(config.updated(gate | {"model.url": f"{root}/0"}), scratch / name)
        one, _, _ = await throughput(scratch / name, url, 1, SAMPLE)
        many, busy, reflected = await throughput(scratch / name, url, IN_FLIGHT, SAMPLE * REPEATS)
        gains.append(many / one)
        print(
            f"| {reflected:.0%} | {one:.2f} | {many:.1f} | {gains[-1]:.1f}× | {1000 * busy:.0f} ms |",
            flush=True,
        )
    return await overload(scratch / "some", f"{root}/{latency / 10}") and min(gains) >= MIN_GAIN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=0.5, help="seconds that each call takes")
    parser.add_argument("--connections", type=int, default=Config().model.connections)
    args = parser.parse_args()

    config = Config.load("cpu", SETTINGS | {"model.connections": args.connections})
    with stand_in(config.model.name) as root, tempfile.TemporaryDirectory() as scratch:
        if not asyncio.run(measure(config, root, args.latency, Path(scratch))):
            sys.exit(f"Missed: a gain of {MIN_GAIN}×, every excess call refused, or flat memory.")


if __name__ == "__main__":
    main()
