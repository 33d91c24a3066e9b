"""Multi-label accuracy and cost, beside SetFit's one-vs-rest. Run it again to resume.

python -m benchmarks.multi_label DATA
"""

import argparse
import asyncio
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from benchmarks import peers
from benchmarks.compare.ours import fit_once
from benchmarks.estimates import markdown
from benchmarks.meters import now, use_one_core
from benchmarks.sets import read, spare_rows
from benchmarks.store import keep, kept, recall
from retrieval.hub import locate
from ucpof import Classifier, Config, Prediction
from ucpof.cli.options import count
from ucpof.data.texts import LabelledRow
from ucpof.scoring.metrics import ece
from ucpof.scoring.multi_label import micro_f1
from ucpof.tasks import MULTI_LABEL
from ucpof.training.fitted import Fitted

SETS, SYSTEMS = ("nlupp_banking", "goemotions"), ("fast", "cpu", "setfit")
SPARE = 200
COLUMNS = {
    **{"micro-F1": ".1%", "macro-F1": ".1%", "exact match": ".1%", "ECE of the set": ".3f"},
    **{"tokens a text": ".0f", "reflected": ".0%", "fit seconds": ".0f", "texts a second": ".1f"},
}


def matrix(sets: list[Any], labels: list[str]) -> np.ndarray:
    return np.array([[label in own for label in labels] for own in sets])


def scores(truth: np.ndarray, chosen: np.ndarray) -> dict[str, float]:
    return {
        "micro-F1": f1_score(truth, chosen, average="micro"),
        "macro-F1": f1_score(truth, chosen, average="macro", zero_division=0),
        "exact match": float((truth == chosen).all(axis=1).mean()),
    }


async def classify(fitted: Fitted, texts: list[str]) -> tuple[list[Prediction], float]:
    async with Classifier(fitted) as classifier:
        began = now()
        return await classifier.classify_many(texts), now() - began


def ours(data: Path, preset: str, tests: list[LabelledRow], labels: list[str], runs: Path) -> dict[str, Any]:
    folder = runs / "multi-label-fits" / data.name / preset
    fitted, costs = fit_once(read(data / "few.jsonl"), Config.load(preset), folder, MULTI_LABEL)
    print(fitted.summary, flush=True)
    found, seconds = asyncio.run(classify(fitted, [row.text for row in tests]))
    truth, chosen = matrix([row.label for row in tests], labels), matrix([p.labels for p in found], labels)
    own = scores(truth, chosen) | {
        "ECE of the set": ece(np.array([p.confidence for p in found]), (truth == chosen).all(axis=1)),
        "tokens a text": np.mean([p.tokens for p in found]),
        "reflected": np.mean([p.reflected for p in found]),
    }
    return {preset: own | {"fit seconds": costs["seconds"], "texts a second": len(tests) / seconds}}


def setfit(
    data: Path, steps: int | None, tests: list[LabelledRow], labels: list[str], runs: Path
) -> dict[str, Any]:
    """As it comes, and with a threshold from spare training rows, which are more labels than ucpof gets."""
    examples, spare = read(data / "few.jsonl"), spare_rows(data, SPARE)
    texts = {"texts": examples, "tests": tests, "spare": spare}
    job = {key: [f"query: {row.text}" for row in rows] for key, rows in texts.items()} | {
        "folder": str(locate(Config().embedder.name, None)[0]),
        "device": "cpu",
        "steps": steps,
        "labels": matrix([row.label for row in examples], labels).astype(int).tolist(),
    }
    found = peers.ask("run_setfit", job, runs)
    truth, held_out = (matrix([row.label for row in rows], labels) for rows in (tests, spare))
    candidates = np.quantile(found["spare"], np.linspace(0.8, 0.995, 100))
    best = max(candidates, key=lambda threshold: micro_f1(held_out, np.array(found["spare"]) >= threshold))
    costs = {"fit seconds": found["fit_seconds"], "texts a second": len(tests) / found["seconds"]}
    return {
        name: scores(truth, np.array(found["probabilities"]) >= threshold) | costs
        for name, threshold in {"SetFit": 0.5, "SetFit, tuned threshold": best}.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--setfit-steps", type=count, help="cut SetFit's training short")
    parser.add_argument(
        "--spare", action="store_true", help="score on spare training rows, to choose defaults"
    )
    parser.add_argument(
        "--one-core", action="store_true", help="time by processor time; set OMP_NUM_THREADS=1"
    )
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where results are kept")
    args = parser.parse_args()
    if args.one_core:
        use_one_core()
    folder = args.runs / ("multi-label-spare" if args.spare else "multi-label")
    for data in (args.data / name for name in args.sets):
        tests = spare_rows(data, SPARE + 500)[SPARE:] if args.spare else read(data / "sample.jsonl")
        labels = sorted({label for row in read(data / "few.jsonl") + tests for label in row.label})
        for system in args.systems:
            run, asked = (setfit, args.setfit_steps) if system == "setfit" else (ours, system)
            if recall(file := folder / f"{data.name}-{system}.json", asked) is None:
                keep(file, asked, run(data, asked, tests, labels, args.runs))
        found = [kept(folder / f"{data.name}-{system}.json") or {} for system in SYSTEMS]
        table = [
            [
                name,
                *(format(row[column], style) if column in row else "–" for column, style in COLUMNS.items()),
            ]
            for rows in found
            for name, row in rows.items()
        ]
        print(markdown(data.name, ["", *COLUMNS], table))


if __name__ == "__main__":
    main()
