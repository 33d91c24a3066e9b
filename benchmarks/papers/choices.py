"""NCC's multiple-choice table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.estimates import by_set, mean, with_differences
from benchmarks.papers.ncc import answers
from benchmarks.papers.plan import Plan
from benchmarks.sets import read
from ucpof.config.methods import METHODS, Penalty
from ucpof.data.texts import LabelledRow
from ucpof.llm.matching import Matcher
from ucpof.llm.prompts import Prompts
from ucpof.model.embedder import Embedder
from ucpof.system.progress import in_chunks
from ucpof.tasks import MULTIPLE_CHOICE
from ucpof.training.dataset import Dataset
from ucpof.training.fit import fit
from ucpof.training.sample import Sample

LARGE_MODEL = "Qwen/Qwen2.5-7B"
SETS = ("openbookqa", "commonsenseqa", "qasc")

_POOL = 400


async def measure(plan: Plan) -> dict[str, list[float]]:
    """For each method and test row, the share of seeds that answer it rightly."""
    sample, runs = read(plan.data / "sample.jsonl"), []
    tests, asked = sample[: plan.rows], {row.text for row in sample}
    # QASC has no training rows, so its shots are test rows outside the sample.
    source = plan.data / ("train.jsonl" if (plan.data / "train.jsonl").exists() else "test.jsonl")
    pool = [row for row in read(source) if row.text not in asked][:_POOL]
    truth = np.array([row.choices.index(row.label) for row in tests])
    for seed in range(plan.seeds):
        config = plan.config("ncc-paper", {"seed": seed, "fitting.validation_traces": len(tests)})
        # The preset fits no weight, and what the traces do fit, a temperature, changes no answer.
        fitted, pipeline = await fit(
            Dataset(pool, Sample(tests), task=MULTIPLE_CHOICE), config, plan.progress, plan.open_backend
        )

        traced = {(trace.text, trace.first.choices): trace.first for trace in fitted.trace_set.traces}
        firsts, run = [traced[row.text, row.choices] for row in tests], {}
        for name in ("raw", "norm", "cc", "ncc"):
            method = METHODS[name]
            used = firsts if method.probes else [replace(first, probes=()) for first in firsts]
            run[name] = answers(replace(fitted.model.scorer, penalty=Penalty(method.penalty)), used) == truth
        runs.append(run)
    found = {name: np.mean([run[name] for run in runs], axis=0).tolist() for name in runs[0]}
    matcher = Matcher((await pipeline.passes()).backend, await Embedder.open(config.embedder))
    return found | {
        "gen+sbert": (await _matched(matcher, fitted.model.llm.prompts, pool, tests, plan) == truth).tolist()
    }


async def _matched(
    matcher: Matcher, prompts: Prompts, pool: Sequence[LabelledRow], tests: Sequence[LabelledRow], plan: Plan
) -> list[int]:
    """The nearest questions are the shots."""
    vectors = await matcher.embedder.vectors([row.text for row in pool])

    async def match(some: Sequence[LabelledRow]) -> list[int]:
        [row] = some
        [vector] = await matcher.embedder.vectors([row.text])
        shots = tuple(
            (pool[at].text, str(pool[at].label)) for at in np.argsort(vectors @ vector)[-len(prompts.shots) :]
        )
        cosines, _ = await matcher.similarities(
            replace(prompts, shots=shots).first(row.text), list(map(str, row.choices))
        )
        return [int(cosines.argmax())]

    return await in_chunks("Gen+SBERT", tests, match, plan.progress, 1)


def tables(found: dict[str, Any]) -> Iterator[str]:
    rows = {m: [mean(name, each[m]) for name, each in found.items()] for m in next(iter(found.values()))}
    yield by_set(
        "Accuracy in %, five shots.", found, with_differences(rows, [("ncc", "raw"), ("ncc", "norm")])
    )
