"""Exports the `fast` classifiers that benchmarks.compare has fitted, and measures them on one core.

python -m benchmarks.export DATA
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.meters import command_cost, now, use_one_core

use_one_core()  # Before numpy and torch count their threads.

import numpy as np  # noqa: E402
from tokenizers import Tokenizer  # noqa: E402

from benchmarks.compare.cells import ENGLISH, Cell  # noqa: E402
from benchmarks.setfit_timer import SetFitRate, setfit_timer  # noqa: E402
from benchmarks.store import kept  # noqa: E402
from ucpof import Classifier, Prediction  # noqa: E402
from ucpof.cli import main as ucpof  # noqa: E402
from ucpof.model.onnx_encoder import import_runtime  # noqa: E402


def one_text(folder: Path, repeats: int = 3) -> tuple[float, float]:
    """The median processor seconds of `classify --text`, and its peak MB."""
    runs = [command_cost("classify", folder, "--text", "Who?") for _ in range(repeats)]
    return median(seconds for seconds, _ in runs), max(peak for _, peak in runs)


async def serve(folder: Path, texts: list[str]) -> tuple[list[Prediction], float]:
    async with Classifier.load(folder) as classifier:
        await classifier.classify("Warm up.")
        began = now()
        return await classifier.classify_many(texts), now() - began


def alone(folder: Path, texts: list[str]) -> list[str]:
    """The labels from model.onnx and tokenizer.json."""
    options = import_runtime().SessionOptions()
    options.intra_op_num_threads = 1
    session = import_runtime().InferenceSession(folder / "model.onnx", options)
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    encodings = map(Tokenizer.from_file(os.fspath(folder / "tokenizer.json")).encode, texts)
    inputs = ({"input_ids": [each.ids], "attention_mask": [each.attention_mask]} for each in encodings)
    return [labels[session.run(["probabilities"], each)[0].argmax()] for each in inputs]


def measure(cell: Cell, source: Path, scratch: Path, setfit_rate: SetFitRate) -> dict[str, float]:
    texts, truth = [row.text for row in cell.tests], np.array([row.label for row in cell.tests])
    saved = kept(cell.folder / "fast.json")["fast"]
    # The saved answers are positions, which name only the labels that some test row has.
    names = dict(zip(saved["truth"], truth, strict=True))
    expected = np.array([names.get(answer, "") for answer in saved["answers"]])
    found = {"source right": 100 * np.mean(expected == truth)}
    for name, flags in {"float32": [], "int8": ["--int8"]}.items():
        assert not ucpof(["export", str(source), "--out", str(scratch / name), "--overwrite", *flags])
        predictions, seconds = asyncio.run(serve(scratch / name, texts))
        answers = np.array([each.label for each in predictions])
        found[f"{name} right"] = 100 * np.mean(answers == truth)
        found[f"{name} same"] = 100 * np.mean(np.where(np.isin(answers, truth), answers, "") == expected)
        found[f"{name} texts/s"] = len(texts) / seconds
    found["SetFit texts/s"] = setfit_rate(cell, source)
    found["int8 to SetFit"] = found["int8 texts/s"] / found["SetFit texts/s"]
    return found | {"int8 alone same": 100 * np.mean(answers == alone(scratch / "int8", texts))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set")
    parser.add_argument("--tasks", nargs="+", choices=ENGLISH, default=ENGLISH)
    parser.add_argument(
        "--runs", type=Path, default=Path("runs"), help="where benchmarks.compare keeps results"
    )
    parser.add_argument("--fitted", metavar="PATTERN", help="where the classifiers are, with {} for a task")
    args = parser.parse_args()
    rows = {}
    with tempfile.TemporaryDirectory() as scratch, setfit_timer(args.runs) as setfit_rate:
        for task in args.tasks:
            cell = Cell(args.data, args.runs, task, "fast", 500, "cpu", {}, None)
            source = Path(args.fitted.format(task)) if args.fitted else cell.folder / "fast/classifier"
            rows[task] = measure(cell, source, Path(scratch), setfit_rate)
            print(task, json.dumps(rows[task]), file=sys.stderr, flush=True)
        starts = {"source": one_text(source)} | {n: one_text(Path(scratch, n)) for n in ("float32", "int8")}
    rows["mean"] = {column: np.mean([row[column] for row in rows.values()]) for column in rows[task]}
    print(f"| | {' | '.join(rows[task])} |\n|---|{'---|' * len(rows[task])}")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in row.values())} |")
    for name, (seconds, megabytes) in starts.items():
        print(f"classify --text, {task}, {name}: {seconds:.2f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
