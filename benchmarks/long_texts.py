"""Long texts with the `fast` preset: a buried request, evidence that is spread out, and time against length.

python -m benchmarks.long_texts DATA
"""

import argparse
import asyncio
import random
import re
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.compare.ours import fit_once
from benchmarks.meters import now, use_one_core
from benchmarks.sets import read, spare_rows
from ucpof import Classifier, Config
from ucpof.cli.options import count
from ucpof.data.texts import LabelledRow

FILLERS = {"film reviews": "imdb_long", "news": "ag_news", "Reddit comments": "goemotions"}
PLACES = {"start": 0.0, "middle": 0.5, "end": 1.0}
WORDS = 500


def filler(texts: list[str], words: int, generator: random.Random) -> list[str]:
    """Sentences, from texts that are drawn at random, until there are enough words."""
    found: list[str] = []
    for text in generator.sample(texts, len(texts)):
        for sentence in re.split(r"(?<=[.!?])\s+", text):
            found.append(sentence)
            if (words := words - len(sentence.split())) <= 0:
                return found
    raise ValueError("The texts are too few.")


def buried(requests: list[LabelledRow], texts: list[str]) -> Iterator[str]:
    """The places take turns. Only a space sets a request off, even where it has no full stop."""
    generator = random.Random(0)
    for row, place in zip(requests, cycle(PLACES.values())):
        sentences = filler(texts, WORDS, generator)
        at = round(place * len(sentences))
        yield " ".join([*sentences[:at], row.text, *sentences[at:]])


async def right(classifier: Classifier, texts: list[str], rows: list[LabelledRow]) -> np.ndarray:
    found = await classifier.classify_many(texts)
    return np.array([each.label == row.label for each, row in zip(found, rows, strict=True)])


def load(args: argparse.Namespace, name: str, long: str = "auto") -> Classifier:
    """The comparison's own fit, if it has been run."""
    config = Config.load("fast", {"text.long": long, "model.device": "cpu", "embedder.device": "cpu"})
    folder = args.runs / "compare" / name / ("fast" if long == "auto" else f"fast-{long}")
    fitted, _ = fit_once(read(args.data / name / "few.jsonl"), config, folder)
    print(fitted.summary, flush=True)
    return Classifier(fitted)


def tests(args: argparse.Namespace, name: str) -> list[LabelledRow]:
    return (
        spare_rows(args.data / name, args.rows or 300)
        if args.spare
        else read(args.data / name / "sample.jsonl")[: args.rows]
    )


def unrelated(args: argparse.Namespace, name: str) -> list[str]:
    return [row.text for row in read(args.data / name / ("train.jsonl" if args.spare else "sample.jsonl"))]


def measure_buried(args: argparse.Namespace) -> None:
    classifier, rows = load(args, "banking77"), tests(args, "banking77")
    alone = asyncio.run(right(classifier, [row.text for row in rows], rows))
    print(f"banking77 requests alone: {alone.mean():.1%} of {len(rows)}")
    for kind, name in FILLERS.items():
        found = asyncio.run(right(classifier, list(buried(rows, unrelated(args, name))), rows))
        kept = (f"{place} {found[at::3].sum() / alone[at::3].sum():.1%}" for at, place in enumerate(PLACES))
        print(
            f"In {kind}: {found.mean():.1%}, which keeps {found.sum() / alone.sum():.1%} ({', '.join(kept)})",
            flush=True,
        )


def measure_spread(args: argparse.Namespace) -> None:
    rows = tests(args, "imdb_long")
    for long in ("start", "auto"):
        found = asyncio.run(right(load(args, "imdb_long", long), [row.text for row in rows], rows))
        print(f"imdb_long with text.long={long}: {found.mean():.1%} of {len(rows)}", flush=True)


def measure_time(args: argparse.Namespace) -> None:
    async def seconds(classifier: Classifier, words: int, seed: int) -> float:
        text = " ".join(filler(unrelated(args, "imdb_long"), words, random.Random(seed)))
        began = now()
        assert not (await classifier.classify(text)).truncated
        return now() - began

    for name in ("banking77", "imdb_long"):
        classifier = load(args, name)
        asyncio.run(seconds(classifier, WORDS, 0))
        for words in (150, 500, 1500):
            pairs = [
                [asyncio.run(seconds(classifier, n, seed)) for n in (words, 10 * words)] for seed in range(5)
            ]
            short, long = np.median(pairs, axis=0)
            print(f"{name}: {words:,} words take {short:.2f} s; ten times as many, {long / short:.1f} times")


PARTS = {"buried": measure_buried, "spread": measure_spread, "time": measure_time}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rows", type=count, help="of each set, if not all")
    parser.add_argument(
        "--spare", action="store_true", help="score on spare training rows, to choose defaults"
    )
    parser.add_argument(
        "--one-core", action="store_true", help="time by processor time; set OMP_NUM_THREADS=1"
    )
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where the fits are kept")
    args = parser.parse_args()
    if args.one_core:
        use_one_core()
    for part in args.parts:
        PARTS[part](args)


if __name__ == "__main__":
    main()
