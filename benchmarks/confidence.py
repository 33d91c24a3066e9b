"""How well confidence and tuned thresholds carry over to test rows. Run it again to resume.

python -m benchmarks.confidence DATA clinc150 --out-of-scope 300
"""

import argparse
import asyncio
import json
import random
from contextlib import aclosing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.memo import remembering
from benchmarks.sets import read, spare_rows
from ucpof import Config, tune
from ucpof.cli import console
from ucpof.cli.options import add_set_option, overrides
from ucpof.data.texts import LabelledRow
from ucpof.evaluation.metrics import ResultArrays, compute_metrics
from ucpof.evaluation.report import write_report
from ucpof.evaluation.results import Results, served
from ucpof.storage.folder import holds_classifier
from ucpof.system.concurrency import Lazy
from ucpof.training.dataset import Dataset
from ucpof.training.fit import fit
from ucpof.training.fitted import Fitted
from ucpof.training.sample import Sample
from ucpof.training.saving import read_folder, write_folder


def gate_rules(folder: Path, answers: Results) -> dict[str, float]:
    """What two tuned thresholds do on the test rows, which follows from the first pass alone."""
    columns = ResultArrays.of(answers)
    by_rate = tune(folder, trigger_rate=0.3, review_rate=0, dry_run=True).threshold
    by_coverage = tune(folder, error_coverage=0.9, review_rate=0, dry_run=True).threshold
    errors = columns.uncertainty[~columns.first_guess_right]
    return {
        "triggered_at_trigger_rate_0.3": float(np.mean(columns.uncertainty > by_rate)),
        "caught_at_error_coverage_0.9": float(np.mean(errors > by_coverage)),
    }


async def run(data: Path, folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    open_backend = remembering(args.runs / "scores.sqlite")

    async def answer(fitted: Fitted, rows: list[LabelledRow]) -> Results:
        with console.progress() as progress:
            async with aclosing(await fitted.ready()) as pipeline:
                answers = await served(fitted, Lazy(fitted.open, pipeline), rows, progress)
        return replace(answers, seconds=None)  # Scores may be stored.

    if not holds_classifier(folder):
        config, validation = Config.load(args.config, overrides(args)), spare_rows(data, args.validation)
        with console.progress() as progress:
            fitted, pipeline = await fit(
                Dataset(read(data / "few.jsonl"), Sample(validation)), config, progress, open_backend
            )
        await pipeline.aclose()
        write_folder(fitted, folder)
    fitted, rows = read_folder(folder, open_backend), read(data / "sample.jsonl")[: args.limit]
    console.say(fitted.summary)
    answers = await answer(fitted, rows)
    write_report(folder.with_suffix(".html"), f"Evaluation on {data.name}", answers, fitted)
    found = asdict(compute_metrics(answers)) | gate_rules(folder, answers)
    if args.out_of_scope and (data / "oos_test.jsonl").exists():
        strangers = random.Random(0).sample(read(data / "oos_test.jsonl"), args.out_of_scope)
        found["out_of_scope_auroc"] = compute_metrics(
            await answer(fitted, rows + strangers)
        ).out_of_scope_auroc
    return {
        key: value for key, value in found.items() if key not in ("labels", "confusions", "texts_per_second")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set")
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--config", default="cpu")
    add_set_option(parser, "fitting.traces=40")
    parser.add_argument("--name", help="names this run's folders and results; the preset's name if left out")
    parser.add_argument("--limit", type=int, help="test rows")
    parser.add_argument("--validation", type=int, default=0, help="validation rows, drawn from train.jsonl")
    parser.add_argument("--out-of-scope", type=int, default=0, help="rows of oos_test.jsonl")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where results and scores are kept")
    args = parser.parse_args()
    args.runs.mkdir(exist_ok=True)
    for name in args.sets:
        folder = args.runs / f"{name}-{args.name or args.config}"
        with console.attached():
            found = asyncio.run(run(args.data / name, folder, args))
        folder.with_suffix(".json").write_text(json.dumps(found, indent=1))
        console.show(json.dumps({"set": name} | found))


if __name__ == "__main__":
    main()
