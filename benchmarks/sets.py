"""Reads the public data sets. docs/reference/benchmarks.md says what a set's folder holds."""

import json
import random
from pathlib import Path
from typing import Any

from ucpof.data.choices import with_answers
from ucpof.data.labels import label_set
from ucpof.data.texts import LabelledRow


def read(path: Path) -> list[LabelledRow]:
    with path.open(encoding="utf-8") as lines:
        return [_given(json.loads(line), f"{path}, line {number}") for number, line in enumerate(lines, 1)]


def _given(row: dict[str, Any], location: str) -> LabelledRow:
    if "choices" in row:
        return with_answers([LabelledRow(row["question"], row["answer"], location, tuple(row["choices"]))])[0]
    text = row["text"] if "text" in row else f"Premise: {row['premise']} Hypothesis: {row['hypothesis']}"
    return LabelledRow(text, label_set(row["labels"]) if "labels" in row else row["label"], location)


def spare_rows(data: Path, count: int) -> list[LabelledRow]:
    """A seeded draw from the training rows that are not examples."""
    examples = {row.text for row in read(data / "few.jsonl")}
    return random.Random(0).sample(
        [row for row in read(data / "train.jsonl") if row.text not in examples], count
    )
