"""What label names, unlabelled texts and texts that fit no label are worth. Run it again to resume.

python -m benchmarks.unlabelled DATA
"""

import argparse
import asyncio
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.compare.cells import ENGLISH
from benchmarks.estimates import markdown
from benchmarks.memo import remembering
from benchmarks.sets import read, spare_rows
from benchmarks.store import keep, kept, recall
from ucpof import Classifier, Config, Prediction
from ucpof.cli.options import count
from ucpof.data.labels import NO_LABEL, derive_name
from ucpof.data.texts import LabelledRow
from ucpof.model.embedder import Embedder
from ucpof.scoring.metrics import auroc
from ucpof.training.data import OtherTexts
from ucpof.training.dataset import Dataset
from ucpof.training.fit import fit

POOL, SPARE = 2500, 500


class System(NamedTuple):
    """Without a `preset`, it is cosine similarity."""

    preset: str | None
    examples: bool = False
    unlabelled: bool = False


SYSTEMS = {
    "cosine": System(None),
    "names": System("fast"),
    "names-cpu": System("cpu"),
    "names-unlabelled": System("fast", unlabelled=True),
    "few": System("fast", examples=True),
    "few-unlabelled": System("fast", examples=True, unlabelled=True),
}


async def classify(dataset: Dataset, system: System, texts: list[str], runs: Path) -> list[Prediction]:
    open_backend = remembering(runs / "scores.sqlite")
    fitted, pipeline = await fit(dataset, Config.load(system.preset), open_backend=open_backend)
    print(fitted.summary, flush=True)
    async with Classifier(fitted, pipeline) as classifier:
        return await classifier.classify_many(texts)


async def right(data: Path, system: System, tests: list[LabelledRow], runs: Path) -> list[bool]:
    examples, texts = read(data / "few.jsonl"), [row.text for row in tests]
    labels = list(dict.fromkeys(row.label for row in examples))
    if system.preset is None:
        embedder = await Embedder.open(Config.load("fast").embedder)
        cosines = await embedder.vectors(texts) @ (await embedder.vectors(list(map(derive_name, labels)))).T
        answers = [labels[at] for at in cosines.argmax(1)]
    else:
        pool = OtherTexts(
            tuple(row.text for row in spare_rows(data, POOL + SPARE)[: POOL * system.unlabelled])
        )
        dataset = (
            Dataset(examples, other_texts=pool)
            if system.examples
            else Dataset([], declared=labels, other_texts=pool)
        )
        answers = [each.label for each in await classify(dataset, system, texts, runs)]
    return [answer == row.label for answer, row in zip(answers, tests, strict=True)]


async def out_of_scope(data: Path, spare: bool, runs: Path) -> None:
    """How well confidence tells the texts that fit no label from the others."""
    marked = [row._replace(label=NO_LABEL) for row in read(data / "oos_train.jsonl")]
    own = spare_rows(data, SPARE) if spare else read(data / "sample.jsonl")
    texts = [row.text for row in own + read(data / f"oos_{'validation' if spare else 'test'}.jsonl")]
    strange = np.arange(len(texts)) >= len(own)
    for name, extra in (("None marked", []), ("oos_train.jsonl marked", marked)):
        found = await classify(Dataset(read(data / "few.jsonl") + extra), SYSTEMS["few"], texts, runs)
        confidence, abstained = np.array([[each.confidence, each.abstained] for each in found]).T
        accuracy = np.mean([each.label == row.label for each, row in zip(found, own, strict=False)])
        print(
            f"{name}: AUROC {auroc(-confidence, strange):.3f}, accuracy {accuracy:.1%}; abstains on "
            f"{abstained[strange].mean():.1%} of those texts, "
            f"and on {abstained[~strange].mean():.1%} of the others."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set")
    parser.add_argument("--sets", nargs="+", choices=ENGLISH, default=ENGLISH)
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--rows", type=count, default=500, help="test rows of each set")
    parser.add_argument(
        "--spare", action="store_true", help="score on spare training rows, to choose defaults"
    )
    parser.add_argument("--out-of-scope", action="store_true", help="also on clinc150's out-of-scope texts")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where results are kept")
    args = parser.parse_args()
    folder = args.runs / ("unlabelled-spare" if args.spare else "unlabelled")
    folder.mkdir(parents=True, exist_ok=True)
    for name in args.systems:
        for data in (args.data / each for each in args.sets):
            tests = spare_rows(data, POOL + SPARE)[POOL:] if args.spare else read(data / "sample.jsonl")
            if recall(file := folder / f"{data.name}-{name}.json", args.rows) is None:
                keep(file, args.rows, asyncio.run(right(data, SYSTEMS[name], tests[: args.rows], args.runs)))
    if args.out_of_scope:
        asyncio.run(out_of_scope(args.data / "clinc150", args.spare, args.runs))

    found = {name: [kept(folder / f"{each}-{name}.json") for each in ENGLISH] for name in SYSTEMS}
    for rows in sorted({len(each) for results in found.values() for each in results if each}):
        table = []
        for name, results in found.items():
            shares = [np.mean(each[:rows]) if len(each or ()) >= rows else np.nan for each in results]
            table.append(
                [name, *(f"{100 * each:.1f}".replace("nan", "–") for each in [*shares, np.mean(shares)])]
            )
        print(markdown(f"Accuracy in % on the first {rows} rows", ["", *ENGLISH, "Mean"], table))


if __name__ == "__main__":
    main()
