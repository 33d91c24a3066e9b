"""Fits, saves, loads and serves 1,000 labels and 100,000 made-up examples, in one process."""

import asyncio
import random
import re
from collections import Counter
from contextlib import aclosing
from typing import Any

import numpy as np

from benchmarks.meters import now, peak_gb
from benchmarks.sets import read
from benchmarks.speed.setup import SHORT_FIT, Setup
from ucpof import Classifier
from ucpof.data.texts import Item
from ucpof.inference.pipeline import Pipeline
from ucpof.scoring.arrays import Vectors
from ucpof.training.saving import read_folder

_LABELS, _EXAMPLES, _QUERIES, _SERVED, _NEIGHBORS = 1000, 100_000, 500, 32, 8


def _made_up(setup: Setup) -> list[tuple[str, str]]:
    """A label has eight words and is named by two. A text has three of them and a stray one."""
    texts = " ".join(row.text.lower() for row in read(setup.data / "train.jsonl"))
    words = [word for word, _ in Counter(re.findall("[a-z]{4,}", texts)).most_common(1000)]
    generator, topics, rows = random.Random(0), dict[str, list[str]](), dict[str, str]()
    while len(topics) < _LABELS:
        own = [generator.choice(words[:40]), *generator.sample(words, 7)]
        topics[" ".join(own[:2])] = own
    names = list(topics)
    while len(rows) < _EXAMPLES + _QUERIES:
        name = names[len(rows) % _LABELS]
        rows.setdefault(" ".join([*generator.sample(topics[name], 3), generator.choice(words)]), name)
    return list(rows.items())


def measure(setup: Setup) -> dict[str, Any]:
    return asyncio.run(_measure(setup))


async def _measure(setup: Setup) -> dict[str, Any]:
    rows, folder, began = _made_up(setup), setup.folder / "scale", now()
    examples, tests = zip(*rows[:_EXAMPLES], strict=True), rows[_EXAMPLES:]
    async with await Classifier.fit(*examples, config=setup.config.updated(SHORT_FIT)) as classifier:
        classifier.save(folder)
    del classifier
    fitted = now()
    async with aclosing(await (saved := read_folder(folder)).ready()) as pipeline:
        opened = now()
        results = await asyncio.gather(*(pipeline.run(Item(text)) for text, _ in tests[:_SERVED]))
        served, peak = now(), peak_gb()
        recall, search_seconds = await _recall(pipeline, saved.data.vectors, [text for text, _ in tests])
    right = [each.prediction.label == label for each, (_, label) in zip(results, tests, strict=False)]
    return {
        "fit_seconds": fitted - began,
        "open_seconds": opened - fitted,
        "texts_a_second": _SERVED / (served - opened),
        "accuracy": float(np.mean(right)),
        "peak_gb": peak,
        "recall_at_8": recall,
        "search_ms": 1000 * search_seconds,
    }


async def _recall(pipeline: Pipeline, vectors: Vectors, texts: list[str]) -> tuple[float, float]:
    """Of texts that are not examples, against a product with all vectors. Also the time of one search."""
    shares, seconds = [], 0.0
    examples = pipeline.index.examples
    for query in await pipeline.embedder.vectors(texts):
        began = now()
        found = await pipeline.index.nearest(query, _NEIGHBORS)
        seconds += now() - began
        nearest = {examples[at] for at in np.argpartition(vectors @ -query, _NEIGHBORS)[:_NEIGHBORS]}
        shares.append(len(nearest & {example for example, _ in found}) / _NEIGHBORS)
    return float(np.mean(shares)), seconds / len(texts)
