"""The time to fit 5,000 multi-label examples and to `add` one, with 50 labels and with 500."""

import asyncio
import random
import re
from collections import Counter
from typing import Any

from benchmarks.meters import now
from benchmarks.sets import read
from benchmarks.speed.setup import Setup
from ucpof import Classifier, Config

EXAMPLES, LABELS = 5000, (50, 500)
MAX_ADD_SECONDS, MAX_TIME_RATIO = 3, 12

Rows = list[tuple[str, list[str]]]


def _made_up(setup: Setup, labels: int, count: int) -> Rows:
    """A label has eight words. A text has one to three labels, three words of each, and three stray ones."""
    texts = " ".join(row.text.lower() for row in read(setup.data / "train.jsonl"))
    words = [word for word, _ in Counter(re.findall("[a-z]{4,}", texts)).most_common(1000)]
    generator, rows = random.Random(0), Rows()
    topics = {f"topic {at}": generator.sample(words, 8) for at in range(labels)}
    for _ in range(count):
        names = generator.sample(list(topics), generator.randint(1, 3))
        own = [word for name in names for word in generator.sample(topics[name], 3)]
        rows.append((" ".join(own + generator.sample(words, 3)), names))
    return rows


async def _seconds(rows: Rows, config: Config) -> dict[str, float]:
    (text, labels), began = rows.pop(), now()
    async with await Classifier.fit(*zip(*rows, strict=True), config=config, multi_label=True) as classifier:
        fitted = now()
        await classifier.add([text], [labels])
        return {"fit": fitted - began, "add": now() - fitted}


def measure(setup: Setup) -> dict[str, Any]:
    config = Config.load("fast", setup.settings | {"embedder.finetune": False})
    asyncio.run(_seconds(_made_up(setup, 3, 30), config))  # The first fit also pays for imports.
    few, many = (asyncio.run(_seconds(_made_up(setup, labels, EXAMPLES + 1), config)) for labels in LABELS)
    ratios = {step: many[step] / few[step] for step in few}
    met = few["add"] <= MAX_ADD_SECONDS and max(ratios.values()) <= MAX_TIME_RATIO
    return {"seconds": dict(zip(map(str, LABELS), (few, many), strict=True)), "ratios": ratios, "met": met}
