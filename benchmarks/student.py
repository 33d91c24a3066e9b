"""`fast` with up to 5,000 unlabelled texts: the student, the int8 export, and the student alone.

OMP_NUM_THREADS=1 python -m benchmarks.student DATA    # It resumes.
"""

import argparse
import asyncio
import csv
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.compare.cells import ENGLISH, Cell
from benchmarks.export import METER, setfit_seconds
from benchmarks.meters import now
from benchmarks.peers import _install
from benchmarks.sets import read, spare_rows
from benchmarks.store import keep, recall
from ucpof import Classifier, Config, export_classifier
from ucpof.scoring.metrics import ece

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
        classifier.save(folder)


async def serve(cell: Cell, classifier: Classifier, name: str) -> dict[str, float]:
    await classifier.classify("Warm up.")
    began = now()
    found = await classifier.classify_many([row.text for row in cell.tests])
    seconds = now() - began
    right = np.array([each.label == row.label for each, row in zip(found, cell.tests, strict=True)])
    error = ece(np.array([each.confidence for each in found]), right)
    return {f"{name}, %": 100 * right.mean(), f"{name}, ECE": error, f"{name}, texts/s": len(found) / seconds}


async def measure(cell: Cell, folder: Path, scratch: Path) -> dict[str, float]:
    texts, labels = zip(*((row.text, row.label) for row in cell.examples), strict=True)
    words = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=30, max_iter=1000))
    tests = zip(*((row.text, row.label) for row in cell.tests), strict=True)
    found = {"tf-idf, %": 100 * words.fit(texts, labels).score(*tests)}
    async with Classifier.load(folder) as classifier:
        found["student's share, %"] = 100 * classifier.info.student_share
        found |= await serve(cell, classifier, "default")
        for name, share in (("no student", 0), ("student alone", 1)):
            await classifier.tune(student_share=share)
            found |= await serve(cell, classifier, name)
        classifier.save(folder.with_name("alone"))
    async with await export_classifier(folder, scratch / "int8", int8=True, overwrite=True) as exported:
        return found | await serve(cell, exported, "int8")


def job_rate(cell: Cell, folder: Path, scratch: Path, rows: int) -> float:
    """Rows a second of processor time, for the whole command. Each text is numbered, so none repeats."""
    texts = spare_texts(cell)
    with (scratch / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["text"], *([f"{texts[at % len(texts)]} {at}"] for at in range(rows))])
    command = [
        "-m",
        "ucpof",
        "classify",
        folder,
        scratch / "in.csv",
        "--out",
        scratch / "out.csv",
        "--overwrite",
    ]
    used = subprocess.check_output(
        [sys.executable, "-c", METER, sys.executable, *command], stderr=subprocess.DEVNULL
    )
    return rows / float(used.split()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set")
    parser.add_argument("--tasks", nargs="+", choices=ENGLISH, default=ENGLISH)
    parser.add_argument("--jobs", nargs="*", choices=ENGLISH, default=["banking77"], help="on 100,000 rows")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where results are kept")
    args = parser.parse_args()
    command = [_install(args.runs.resolve() / "peers"), "-m", "benchmarks.peers.time_setfit"]
    pipes, rows = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, dict[str, Any]()
    with tempfile.TemporaryDirectory() as scratch, subprocess.Popen(command, text=True, **pipes) as peer:
        for task in args.tasks:
            cell = Cell(args.data, args.runs, task, "fast", 500, "cpu", {}, None)
            if not (folder := args.runs / "student" / task / "classifier").exists():
                folder.parent.mkdir(parents=True, exist_ok=True)
                asyncio.run(fit(cell, folder))
            if (found := recall(file := folder.with_name("found.json"), ROWS)) is None:
                found = asyncio.run(measure(cell, folder, Path(scratch)))
                found["SetFit, texts/s"] = len(cell.tests) / setfit_seconds(peer, cell, folder)
                keep(file, ROWS, found)
            rows[task] = found
            if task in args.jobs:
                rate = job_rate(cell, folder.with_name("alone"), Path(scratch), ROWS)
                print(
                    f"{task}: the student alone classifies {rate:,.0f} rows a second, "
                    f"{rate / found['SetFit, texts/s']:.0f} times SetFit's",
                    flush=True,
                )
    print(f"| | {' | '.join(rows)} | Mean |\n|---|{'---|' * (len(rows) + 1)}")
    for figure in found:
        values = [row[figure] for row in rows.values()]
        print(
            f"| {figure} |",
            *(f"{value:.{3 if 'ECE' in figure else 1}f} |" for value in [*values, np.mean(values)]),
        )


if __name__ == "__main__":
    main()
