"""The chat preset through the replay server: python -m benchmarks.chat DATA

The answers are a large model's, recorded once, so no hosted service is called. Each fit is scored on
sample.jsonl as it comes, with no call, and with a fifth of the texts sent to the model. It resumes.
"""

import argparse
import asyncio
import os
import random
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.replay_server import Replay, Row, read, serving
from benchmarks.store import keep, recall
from ucpof import NO_LABEL, Classifier, Config

CLOSED, OPEN = ["banking77", "trec6", "sst5", "casie"], ["hint3_curekart", "hint3_powerplay11"]
# Whether a fit gets the examples, and whether it gets the unlabelled texts.
INPUTS = {"few": (True, False), "few-unlabelled": (True, True), "names-unlabelled": (False, True)}
MODELS = ("recorded", "noisy", "none")


def with_noise(answers: list[Row]) -> list[Row]:
    """A third of them get the label of the most similar text that has another."""
    vectors = TfidfVectorizer(sublinear_tf=True).fit_transform([row["text"] for row in answers])
    labels = np.array([row["label"] for row in answers])
    nearest = np.where(labels[:, None] == labels, -1, (vectors @ vectors.T).toarray()).argmax(1)
    wrong = set(random.Random(0).sample(range(len(answers)), len(answers) // 3))
    return [
        {**row, "label": answers[nearest[at]]["label"]} if at in wrong else row
        for at, row in enumerate(answers)
    ]


async def score(classifier: Classifier, rows: list[Row]) -> dict[str, float]:
    """In %. Where texts may fit no label, an abstention is that answer. Elsewhere the best guess counts."""
    predictions = await classifier.classify_many([row["text"] for row in rows])
    truth = np.array([row["label"] for row in rows])
    is_open = NO_LABEL in truth
    right = truth == [NO_LABEL if is_open and each.abstained else each.label for each in predictions]
    asked = mean(each.uncertainty is not None for each in predictions)
    return {
        "right": 100 * right.mean(),
        "fitting": 100 * right[truth != NO_LABEL].mean(),
        "asked": 100 * asked,
    }


async def measure(data: Path, inputs: str, model: str, overrides: dict[str, Any]) -> dict[str, Any]:
    few, answers, sample = (read(data / f"{name}.jsonl") for name in ("few", "answers", "sample"))
    pool = read(data / ("traffic.jsonl" if data.name in OPEN else "unlabelled.jsonl"))
    written = [] if data.name in OPEN else read(data / "written.jsonl")
    replay = Replay(with_noise(answers) if model == "noisy" else answers, written)
    has_examples, has_pool = INPUTS[inputs]
    with serving(replay) as url:
        server = {"model.url": url, "model.name": "replay"}
        classifier = await Classifier.fit(
            *([row[key] for row in few if has_examples] for key in ("text", "label")),
            label_set=() if has_examples else sorted({row["label"] for row in few}),
            unlabelled=[row["text"] for row in pool if has_pool],
            config=Config.load("fast", overrides)
            if model == "none"
            else Config.load("chat", server | overrides),
        )
        async with classifier:
            print(classifier.summary, flush=True)
            found = {"calls": len(replay.requests), "default": await score(classifier, sample)}
            for share in (0, 0.2) if model != "none" else ():
                if bool(share) != bool(found["default"]["asked"]):
                    await classifier.tune(model_share=share)
                    found[str(share)] = await score(classifier, sample)
    return {"0": found["default"], "0.2": found["default"]} | found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=CLOSED, choices=CLOSED + OPEN)
    parser.add_argument("--inputs", nargs="+", default=list(INPUTS), choices=INPUTS)
    parser.add_argument("--models", nargs="+", default=MODELS[:1], choices=MODELS)
    parser.add_argument("--frozen", action="store_true", help="do not fine-tune the embedder")
    parser.add_argument("--runs", type=Path, default=Path("runs/chat"))
    args = parser.parse_args()
    os.environ["UCPOF_CACHE"] = ""  # So that every call is counted.
    overrides = {"embedder.finetune": not args.frozen}
    for inputs in args.inputs:
        for model in args.models:
            cells = []
            for name in args.sets:
                file = args.runs / f"{name}-{inputs}-{model}{'-frozen' * args.frozen}.json"
                if (found := recall(file, overrides)) is None:
                    found = asyncio.run(measure(args.data / name, inputs, model, overrides))
                    keep(file, overrides, found)
                cells.append(found)
            print(f"{inputs}, {model}: {', '.join(args.sets)}; calls: {[each['calls'] for each in cells]}")
            for share in ("default", "0", "0.2"):
                for figure in ("right", "fitting", "asked"):
                    values = [each[share][figure] for each in cells]
                    print(
                        f"  {share:<8}{figure:<8}",
                        *(f"{v:5.1f}" for v in values),
                        f"mean {mean(values):5.1f}",
                    )


if __name__ == "__main__":
    main()
