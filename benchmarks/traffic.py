"""`discover`, `trends` and groups, on banking77 and clinc150: python -m benchmarks.traffic DATA"""

import argparse
import asyncio
import csv
import random
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.compare.ours import fit_once
from benchmarks.meters import now, peak_gb
from benchmarks.sets import read, spare_rows
from ucpof import Classifier, Config, discover, trends
from ucpof.model.embedder import Embedder
from ucpof.tables.labels.label_specs import read_label_specs
from ucpof.tables.options import ignore

TRAFFIC, DRAWS = 1000, 20


async def purity(args: argparse.Namespace) -> None:
    for name in ("banking77", "clinc150"):
        every = read(args.data / name / "train.jsonl")
        rows, count = random.Random(1).sample(every, 2000), len({row.label for row in every})
        found = await discover([row.text for row in rows], count)
        pairs, largest = Counter(zip(found.assignments, (row.label for row in rows), strict=True)), Counter()
        for (topic, _), size in pairs.items():
            largest[topic] = max(largest[topic], size)
        print(f"{name}: purity {largest.total() / len(rows):.3f} in {len(largest)} topics", flush=True)


async def scale(args: argparse.Namespace) -> None:
    """Each text joins two requests, so that none repeats."""
    from tests.tiny_models import save_embedder

    requests, generator = [row.text for row in read(args.data / "clinc150/train.jsonl")], random.Random(0)
    texts = [" ".join(generator.sample(requests, 2)) for _ in range(100_000)]
    with tempfile.TemporaryDirectory() as folder:
        config = Config.load("fast", {"embedder.name": save_embedder(Path(folder), width=384)})
        embedding, run = [0.0], Embedder._run

        def timed(embedder: Embedder, batch: list[str]) -> list:
            began, found = now(), run(embedder, batch)
            embedding[0] += now() - began
            return found

        Embedder._run, began = timed, now()
        await discover(texts, config=config)
    print(f"100,000 texts: {now() - began - embedding[0]:.0f} s beside embedding them, in {peak_gb():.2f} GB")


async def drift(args: argparse.Namespace) -> None:
    """The themes were tuned on the draws 1 to 21."""
    for seed in (1, 101, 102, 103, 104):
        await one_drift(args, seed, DRAWS * (seed == 1))


async def one_drift(args: argparse.Namespace, draw: int, unchanged: int) -> None:
    few, spare = read(args.data / "banking77/few.jsonl"), spare_rows(args.data / "banking77", 9000)
    withheld = random.Random(draw).sample(sorted({row.label for row in few}), 5)
    examples = [row for row in few if row.label not in withheld]
    config = Config.load("fast", {"embedder.finetune": not args.frozen})
    fitted, _ = await asyncio.to_thread(fit_once, examples, config, args.runs / f"traffic/withheld-{draw}")
    usual = [row for row in spare if row.label not in withheld][: (3 if unchanged else 1) * TRAFFIC]
    new = [row for row in spare if row.label in withheld][: TRAFFIC // 10]
    async with Classifier(fitted) as classifier:
        texts, truth = [row.text for row in usual + new], {" ".join(r.text.split()): r.label for r in spare}
        answers = dict(zip(texts, await classifier.classify_many(texts), strict=True))

        async def look(rows: list) -> object:
            with (file := args.runs / "traffic/answers.csv").open("w", newline="", encoding="utf-8") as out:
                cells = ((row.text, answers[row.text].label, answers[row.text].abstained) for row in rows)
                csv.writer(out).writerows([("text", "predicted_label", "abstained"), *cells])
            return await trends(file, classifier)

        found = await look(usual[: TRAFFIC - len(new)] + new)
        # A theme stands for a label that most of its samples have.
        tops = [Counter(map(truth.get, each.samples)).most_common(1)[0] for each in found.themes[:10]]
        shown = {label for label, count in tops if count > 1}.intersection(withheld)
        print(f"Drifted: {found.drifted} (p = {found.drift_p_value}). In the first ten themes: {len(shown)}")
        if alarms := [
            (await look(random.Random(at).sample(usual, TRAFFIC))).drifted for at in range(unchanged)
        ]:
            print(f"Unchanged traffic: {sum(alarms)} of {unchanged} draws flagged", flush=True)


async def groups(args: argparse.Namespace) -> None:
    data, folder = args.data / "clinc150", args.runs / "compare/clinc150/fast"
    config = Config.load("fast", {"model.device": "cpu", "embedder.device": "cpu"})
    fitted, _ = await asyncio.to_thread(fit_once, read(data / "few.jsonl"), config, folder)
    specs, rows = read_label_specs(str(data / "groups.csv"), ignore), read(data / "sample.jsonl")
    async with Classifier(fitted) as classifier:
        await classifier.update_labels(specs)
        found = await classifier.classify_many([row.text for row in rows])
    group = {spec.label: spec.group for spec in specs}
    right = np.mean([each.group == group[row.label] for each, row in zip(found, rows, strict=True)])
    print(f"clinc150: the group is right for {right:.1%} of {len(rows)} texts", flush=True)


PARTS = {"purity": purity, "drift": drift, "groups": groups, "scale": scale}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--frozen", action="store_true", help="do not fine-tune the embedder for drift")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where the fits are kept")
    args = parser.parse_args()
    for part in args.parts:
        asyncio.run(PARTS[part](args))


if __name__ == "__main__":
    main()
