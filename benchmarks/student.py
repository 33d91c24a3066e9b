"""`fast` with up to 5,000 unlabelled texts: the student, the int8 export, and the student alone.

python -m benchmarks.student DATA    # It resumes.
"""

import argparse
import asyncio
import csv
import shutil
import tempfile
from pathlib import Path

from benchmarks.meters import command_cost, now, use_one_core

use_one_core()  # Before numpy and torch count their threads.

import numpy as np  # noqa: E402
from sklearn.feature_extraction.text import TfidfVectorizer  # noqa: E402
from sklearn.linear_model import LogisticRegression  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402

from benchmarks.compare.cells import ENGLISH, Cell  # noqa: E402
from benchmarks.setfit_timer import SetFitRate, setfit_timer  # noqa: E402
from benchmarks.sets import read, spare_rows  # noqa: E402
from benchmarks.store import keep, recall  # noqa: E402
from ucpof import Classifier, Config, export_classifier  # noqa: E402
from ucpof.scoring.metrics import ece  # noqa: E402

ROWS = 100_000


def spare_texts(cell: Cell) -> list[str]:
    examples = {row.text for row in cell.examples}
    count = sum(row.text not in examples for row in read(cell.data / cell.task / "train.jsonl"))
    return [row.text for row in spare_rows(cell.data / cell.task, min(count, 5000))]


async def fit(cell: Cell, folder: Path) -> None:
    texts, labels = zip(*((row.text, row.label) for row in cell.examples), strict=True)
    config = Config.load("fast", {"embedder.device": "cpu"})
    async with await Classifier.fit(texts, labels, config=config, unlabelled=spare_texts(cell)) as classifier:
        print(classifier.summary, flush=True)
        classifier.save(folder / "source")
        await classifier.tune(student_share=1)
        classifier.save(folder / "alone")
    await (await export_classifier(folder / "source", folder / "int8", int8=True)).aclose()


async def serve(cell: Cell, classifier: Classifier, name: str) -> dict[str, float]:
    await classifier.classify("Warm up.")
    began = now()
    found = await classifier.classify_many([row.text for row in cell.tests])
    seconds = now() - began
    right = np.array([each.label == row.label for each, row in zip(found, cell.tests, strict=True)])
    error = ece(np.array([each.confidence for each in found]), right)
    return {f"{name}, %": 100 * right.mean(), f"{name}, ECE": error, f"{name}, texts/s": len(found) / seconds}


async def measure(cell: Cell, folder: Path, setfit_rate: SetFitRate) -> dict[str, float]:
    texts, labels = zip(*((row.text, row.label) for row in cell.examples), strict=True)
    words = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=30, max_iter=1000))
    tests = zip(*((row.text, row.label) for row in cell.tests), strict=True)
    found = {"tf-idf, %": 100 * words.fit(texts, labels).score(*tests)}
    found["SetFit, texts/s"] = setfit_rate(cell, folder / "source")
    async with Classifier.load(folder / "source") as classifier:
        found["student's share, %"] = 100 * classifier.info.student_share
        found |= await serve(cell, classifier, "default")
        await classifier.tune(student_share=0)
        found |= await serve(cell, classifier, "no student")
    for name in ("int8", "alone"):
        async with Classifier.load(folder / name) as classifier:
            found |= await serve(cell, classifier, name)
    return found | {"alone, rows/s in a job": job_rate(cell, folder / "alone")}


def job_rate(cell: Cell, folder: Path) -> float:
    """For the whole command. Each text is numbered, so none repeats."""
    texts = spare_texts(cell)
    with tempfile.TemporaryDirectory() as scratch:
        with (table := Path(scratch, "in.csv")).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(
                [["text"], *([f"{texts[at % len(texts)]} {at}"] for at in range(ROWS))]
            )
        return ROWS / command_cost("classify", folder, table, "--out", Path(scratch, "out.csv"))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set")
    parser.add_argument("--tasks", nargs="+", choices=ENGLISH, default=ENGLISH)
    parser.add_argument("--fit-only", action="store_true", help="leave the timing for an idle machine")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where results are kept")
    args = parser.parse_args()
    cells = {
        args.runs / "student" / task: Cell(args.data, args.runs, task, "fast", 500, "cpu", {}, None)
        for task in args.tasks
    }
    for folder, cell in cells.items():
        if not (folder / "int8").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            asyncio.run(fit(cell, folder))
    if args.fit_only:
        return
    rows = {}
    with setfit_timer(args.runs) as setfit_rate:
        for folder, cell in cells.items():
            if (found := recall(folder / "found.json", ROWS)) is None:
                keep(folder / "found.json", ROWS, found := asyncio.run(measure(cell, folder, setfit_rate)))
            rows[cell.task] = found
    print(f"| | {' | '.join(rows)} | Mean |\n|---|{'---|' * (len(rows) + 1)}")
    for figure in found:
        values = [row[figure] for row in rows.values()]
        print(
            f"| {figure} |",
            *(f"{value:.{3 if 'ECE' in figure else 1}f} |" for value in [*values, np.mean(values)]),
        )


if __name__ == "__main__":
    main()
