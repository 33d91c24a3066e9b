"""What labelling by `suggest` gains over a random draw, and what it costs on a large file. Both resume.

python -m benchmarks.suggest curve DATA [--self-train]
python -m benchmarks.suggest traffic DATA
python -m benchmarks.suggest scale DATA [--embedder NAME | --tiny-embedder]
"""

import argparse
import asyncio
import csv
import multiprocessing
import os
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import meters
from benchmarks.compare.cells import ENGLISH
from benchmarks.compare.ours import fit_once
from benchmarks.sets import read, spare_rows
from benchmarks.store import keep, recall
from ucpof import NO_LABEL, Classifier, Config, cli
from ucpof.cli import console
from ucpof.data.texts import LabelledRow
from ucpof.labelling.applying import apply_edit
from ucpof.labelling.editing import plan_adding
from ucpof.labelling.suggestions import embed_and_guess, suggest
from ucpof.model.cache import cache_file
from ucpof.model.embedder import Embedder
from ucpof.system.concurrency import Lazy
from ucpof.system.progress import quiet
from ucpof.training.data import OtherTexts
from ucpof.training.dataset import Dataset
from ucpof.training.fit import fit
from ucpof.training.fitted import Fitted
from ucpof.training.saving import write_folder

POOL, ROUNDS, ROWS_A_LABEL, MIN_ROWS = 2500, 5, 5, 60


async def curves(data: Path, draws: int, self_train: bool) -> dict[str, Any]:
    """The accuracy before the first round and after each, by `suggest` and for each random draw."""
    pool, tests = spare_rows(data, POOL + 500)[:POOL], read(data / "sample.jsonl")
    labels, texts = sorted({row.label for row in read(data / "few.jsonl")}), [row.text for row in pool]
    dataset = Dataset([], declared=labels, other_texts=OtherTexts(tuple(texts) if self_train else ()))
    start, pipeline = await fit(dataset, Config.load("fast"))
    embedder, size = pipeline.embedder, max(ROWS_A_LABEL * len(labels), MIN_ROWS) // ROUNDS

    async def accuracy(fitted: Fitted) -> float:
        _, guesses = await embed_and_guess(fitted, [row.text for row in tests], embedder, quiet)
        return float(np.mean([guess.label == row.label for guess, row in zip(guesses, tests, strict=True)]))

    async def curve(drawn: list[LabelledRow] | None) -> list[float]:
        fitted, found = start, [await accuracy(start)]
        for done in range(0, ROUNDS * size, size):
            if drawn:
                rows = drawn[done : done + size]
            else:
                rows = [pool[each.index] for each in await suggest(fitted, texts, size, embedder)]
            edit = plan_adding(fitted, rows)
            fitted, _ = await apply_edit(fitted, edit, Lazy(start.open, pipeline), quiet)
            found.append(await accuracy(fitted))
        return found

    drawn = [await curve(random.Random(seed).sample(pool, ROUNDS * size)) for seed in range(draws)]
    return {"rows": ROUNDS * size, "suggest": await curve(None), "random": drawn}


def show_curves(args: argparse.Namespace) -> None:
    found = {}
    for name in args.sets:
        file = args.runs / f"{name}{'-self-trained' * args.self_train}.json"
        if (kept := recall(file, args.draws)) is None:
            keep(file, args.draws, kept := asyncio.run(curves(args.data / name, args.draws, args.self_train)))
        found[name] = kept["rows"], 100 * np.array([kept["suggest"], np.mean(kept["random"], axis=0)])
    found["mean"] = "", np.mean([both for _, both in found.values()], axis=0)
    console.show_table(
        ["suggest / random", "rows", *(f"round {at}" for at in range(ROUNDS + 1)), "gain"],
        [
            [name, str(rows), *(f"{a:.1f} / {b:.1f}" for a, b in both.T), f"{both[0, -1] - both[1, -1]:+.1f}"]
            for name, (rows, both) in found.items()
        ],
    )


async def on_traffic(args: argparse.Namespace, name: str) -> None:
    """From the comparison's fit on the examples, three rounds of 50 rows, each with an `add`."""
    data = args.data / name
    pool, tests = read(data / "traffic.jsonl"), read(data / "sample.jsonl")
    config = Config.load("fast", {"model.device": "cpu", "embedder.device": "cpu"})
    folder = args.runs.parent / "compare" / name / "fast"
    start, _ = await asyncio.to_thread(fit_once, read(data / "few.jsonl"), config, folder)

    async def macro_f1(drawn: list[LabelledRow] | None) -> tuple[float, float, float]:
        async with Classifier(start) as classifier:
            rows = list(drawn or [])
            for _ in range(1 if drawn else 3):
                found = [] if drawn else await classifier.suggest([row.text for row in pool], 50)
                rows += [pool[each.index] for each in found]
                await classifier.add([row.text for row in rows], [row.label for row in rows])
            metrics = await classifier.evaluate([row.text for row in tests], [row.label for row in tests])
        return metrics.macro_f1, metrics.accuracy, np.mean([row.label == NO_LABEL for row in rows])

    draws = [await macro_f1(random.Random(seed).sample(pool, 150)) for seed in range(args.draws)]
    for how, figures in (("suggest", await macro_f1(None)), ("random", np.mean(draws, axis=0))):
        print(
            "{}, {}: macro-F1 {:.1%}, accuracy {:.1%}, rows that fit no label {:.0%}".format(
                name, how, *figures
            )
        )


def show_traffic(args: argparse.Namespace) -> None:
    for name in ("hint3_curekart", "hint3_powerplay11"):
        asyncio.run(on_traffic(args, name))


def prepare(work: Path, data: Path, embedder: str | None, count: int) -> None:
    """A classifier for banking77, and an export of different texts: its training rows, numbered."""
    if embedder is None:
        from tests.tiny_models import save_embedder

        embedder = save_embedder(work / "embedder", width=384)
    config = Config.load("fast", {"embedder.name": embedder, "embedder.finetune": False})
    write_folder(asyncio.run(fit(Dataset(read(data / "few.jsonl")), config))[0], work / "classifier")
    rows = read(data / "train.jsonl")
    with (work / "export.csv").open("w", newline="", encoding="utf-8") as file:
        texts = ((at, f"{rows[at % len(rows)].text} (ticket {at})") for at in range(count))
        csv.writer(file).writerows([("id", "text"), *texts])


def timed_round(work: Path) -> dict[str, float]:
    """The whole command, in a process of its own."""
    seconds = {"open": 0.0, "embed_all": 0.0}

    def time(name: str) -> None:
        method = getattr(Embedder, name)

        async def timed(*args: Any, **keywords: Any) -> Any:
            began = meters.now()
            result = await method(*args, **keywords)
            seconds[name] += meters.now() - began
            return result

        setattr(Embedder, name, timed)

    for name in seconds:
        time(name)
    began, paths = meters.now(), [str(work / name) for name in ("classifier", "export.csv", "sheet.xlsx")]
    if cli.main(["suggest", *paths[:2], "--out", paths[2], "--limit", "100", "--overwrite"]):
        raise SystemExit(1)
    return {
        "loading_seconds": seconds["open"],
        "embedding_seconds": seconds["embed_all"],
        "other_seconds": meters.now() - began - sum(seconds.values()),
        "peak_gb": meters.peak_gb(),
        "cache_gb": Path(cache_file() or "").stat().st_size / 1e9,
    }


def show_scale(args: argparse.Namespace) -> None:
    embedder = None if args.tiny_embedder else args.embedder
    file, asked = args.runs / "scale.json", [embedder, args.texts]
    if (found := recall(file, asked)) is None:
        meters.use_one_core()
        context = multiprocessing.get_context("spawn")
        with (
            tempfile.TemporaryDirectory() as work,
            ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
        ):
            os.environ["UCPOF_CACHE"] = work
            pool.submit(prepare, Path(work), args.data / "banking77", embedder, args.texts).result()
            found = {name: pool.submit(timed_round, Path(work)).result() for name in ("first", "second")}
        keep(file, asked, found)
    console.show_json(found)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["curve", "traffic", "scale"])
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--runs", type=Path, default=Path("runs/suggest"))
    parser.add_argument("--sets", nargs="+", default=ENGLISH)
    parser.add_argument("--draws", type=int, default=3, help="random draws to compare with")
    parser.add_argument("--self-train", action="store_true", help="also fit with the pool as --unlabelled")
    parser.add_argument("--texts", type=int, default=100_000)
    parser.add_argument("--embedder", default=Config().embedder.name)
    parser.add_argument("--tiny-embedder", action="store_true", help="one layer of random weights, 384 wide")
    args = parser.parse_args()
    {"curve": show_curves, "traffic": show_traffic, "scale": show_scale}[args.what](args)


if __name__ == "__main__":
    main()
