"""The tables of CaliDist and of B-score's verification, from the audits that users run."""

from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import asdict
from typing import Any

from benchmarks.estimates import markdown
from benchmarks.papers.plan import Plan
from benchmarks.sets import read
from ucpof.evaluation.audits import b_score, calidist
from ucpof.evaluation.audits.rows import AuditRows
from ucpof.training.dataset import Dataset
from ucpof.training.fit import fit

LARGE_MODEL = "meta-llama/Llama-3.1-8B-Instruct"
SETS = ("trec6", "ag_news", "sst5")

# The papers study a model's own answers: no prior, no neighbors, no calibration and nothing fitted.
_ALONE = {
    "decision.calibration": "raw",
    "prompt.task": "Classify each text.",
    "prompt.label_list": True,
    "fitting.traces": 0,
}


async def measure(plan: Plan) -> dict[str, Any]:
    few, tests = (read(plan.data / name) for name in ("few.jsonl", "sample.jsonl"))
    found = {}
    for name, config in {
        "model alone": plan.config("ncc-paper", _ALONE),
        "cpu preset": plan.config(
            "cpu", {"embedder.name": plan.config("paper").embedder.name, "embedder.finetune": False}
        ),
    }.items():
        fitted, pipeline = await fit(Dataset(few), config, plan.progress, plan.open_backend)
        async with aclosing(pipeline):
            rows = AuditRows.of(fitted, tests[: plan.rows], [])
            found[name] = asdict((await calidist.run(pipeline, rows, plan.progress))[0])
            if name == "model alone":
                found["b-score"] = asdict((await b_score.run(pipeline, rows, plan.progress))[0])
    return found


def _figure(method: dict[str, Any], key: str) -> str:
    low, high = method[f"{key}_interval"]
    return f"{100 * method[key]:.1f} ± {50 * (high - low):.1f}"


def tables(found: dict[str, Any]) -> Iterator[str]:
    def table(title: str, audit: str, keys: dict[str, str]) -> str:
        rows = []
        for methods in zip(*(each[audit]["methods"] for each in found.values()), strict=True):
            means = [f"{100 * sum(method[key] for method in methods) / len(methods):.1f}" for key in keys]
            rows.append(
                [methods[0]["method"], *(_figure(method, key) for key in keys for method in methods), *means]
            )
        header = [f"{name}{words}" for words in keys.values() for name in found] + [
            f"mean{words}" for words in keys.values()
        ]
        return markdown(title, ["", *header], rows)

    for audit in ("model alone", "cpu preset"):
        yield table(
            f"CaliDist, {audit}: ECE and Brier score, times 100.", audit, {"ece": ", ECE", "brier": ", Brier"}
        )
        yield "\n".join(
            f"{name}: accuracy {each[audit]['methods'][0]['accuracy']:.0%}, flips {each[audit]['flip_rates']}"
            for name, each in found.items()
        )
    yield table("Verification of the model alone: answers rightly judged, in %.", "b-score", {"accuracy": ""})
    yield "\n".join(
        f"{name}: "
        + ", ".join(
            f"{b['label']} {b['b_score']:+.2f}{' (favoured)' * b['favoured']}"
            for b in each["b-score"]["labels"]
        )
        for name, each in found.items()
    )
