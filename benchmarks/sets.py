"""Reads the public data sets. docs/benchmarks.md says what a set's folder holds."""

import json
import random
from pathlib import Path

from ucpof.texts import Given


def read(path: Path) -> list[Given]:
    with path.open(encoding="utf-8") as lines:
        rows = enumerate(map(json.loads, lines), 1)
        return [Given(row["text"], row["label"], f"{path}, line {line}") for line, row in rows]


def spare_rows(data: Path, count: int) -> list[Given]:
    """A seeded draw from the training rows that are not examples."""
    examples = {row.text for row in read(data / "few.jsonl")}
    return random.Random(0).sample(
        [row for row in read(data / "train.jsonl") if row.text not in examples], count
    )
