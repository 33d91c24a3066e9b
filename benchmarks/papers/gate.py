"""UCPOF's tables: prompt order, the choice of shots, full RAG against the gate, and LSFU against entropy."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.estimates import by_set, estimate, mean, with_differences
from benchmarks.papers.plan import Bench, Plan
from benchmarks.sets import read
from ucpof import Config
from ucpof.data.measurements import Trace
from ucpof.data.texts import Item
from ucpof.llm.policy import UNFITTED, TraceTable
from ucpof.llm.policy_fitting import by_error_coverage
from ucpof.llm.shots import apart_from, pick_shots
from ucpof.llm.tracing import Tracer
from ucpof.model.embedder import Embedded
from ucpof.model.queries import Case, Query, QueryMaker
from ucpof.model.scorer import Rules
from ucpof.scoring.metrics import auroc
from ucpof.system.progress import in_chunks
from ucpof.tasks import SINGLE_LABEL
from ucpof.training.validation import held_out_cases

LARGE_MODEL = "Qwen/Qwen2.5-7B-Instruct"
SETS = {
    "casie": {"prompt.task": "Say which kind of cybersecurity event each text is about."},
    "ag_news": {"prompt.task": "Give the topic of each news item."},
    "sst5": {"prompt.task": "Give the sentiment of each film review."},
    "cb": {"prompt.task": "Say how each premise relates to its hypothesis."},
    "r8": {
        "prompt.task": "Give the topic of each news item.",
        "labels.names": {"acq": "acquisitions", "earn": "earnings", "money-fx": "foreign exchange"},
    },
}
ORDERS = {"shots_first": "shots, task, text", "task_first": "task, shots, text"}

_THRESHOLD_TEXTS = 60
_RULES = Rules(policy=UNFITTED["last_pass"])


async def measure(plan: Plan) -> dict[str, Any]:
    config = plan.config("paper", SETS[plan.data.name])
    bench = _with_frequencies(await Bench.open(plan, config), plan, config)
    return {
        order: await _measure_order(bench, plan, config.updated({"prompt.order": order})) for order in ORDERS
    }


def _with_frequencies(bench: Bench, plan: Plan, config: Config) -> Bench:
    """The examples are balanced, so the labels' shares come from all training rows."""
    counts = Counter(row.label for row in read(plan.data / "train.jsonl"))
    prior = replace(bench.head, bias=np.log([counts[spec.label] + 1.0 for spec in bench.labels]))
    cases = {
        at: replace(case, query=Query.of(Item(case.query.text), Embedded(case.query.vector), prior, config))
        for at, case in bench.cases.items()
    }
    return replace(bench, head=prior, cases=cases)


async def _measure_order(bench: Bench, plan: Plan, config: Config) -> dict[str, Any]:
    async def start(shots: Sequence[int]) -> Tracer:
        return await Tracer.start(bench.model, await bench.prompts(config, shots), bench.labels, config)

    async def first_passes(tracer: Tracer, cases: Sequence[Case]) -> TraceTable:
        firsts = await in_chunks(
            "First pass", [case.query for case in cases], tracer.passes.first, plan.progress
        )
        return tracer.scorer.table(
            [Trace("", case.label, first, None) for case, first in zip(cases, firsts, strict=True)]
        )

    tests, right = (
        await held_out_cases(
            bench.tests,
            QueryMaker(SINGLE_LABEL, bench.embedder, bench.head, config),
            bench.index,
            plan.progress,
        ),
        {},
    )
    for name, selection in {"baseline": "random", "highest LSFU": "highest", "gold shots": "lowest"}.items():
        shots = await pick_shots(
            start,
            bench.examples,
            bench.order,
            bench.cases,
            config.updated({"shots.selection": selection}),
            plan.progress,
        )
        table = await first_passes(tracer := await start(shots), tests)
        right[name] = table.outcomes(_RULES).first.answers == table.truth

    own = await first_passes(tracer, list(apart_from(shots, bench.cases).values())[:_THRESHOLD_TEXTS])
    traces = await in_chunks("Reflection", tests, tracer.trace, plan.progress)
    table, seen = tracer.scorer.table(traces), own.outcomes(_RULES)
    outcomes = table.outcomes(_RULES)
    triggered = outcomes.triggered(by_error_coverage(seen, own.truth, 0.9))
    by_entropy = np.log10(table.entropy) > by_error_coverage(
        replace(seen, uncertainty=np.log10(own.entropy)), own.truth, 0.9
    )
    right["full RAG"] = outcomes.reflected.answers == table.truth
    right["gated"] = np.where(triggered, right["full RAG"], right["gold shots"])
    right["gated on entropy"] = np.where(by_entropy, right["full RAG"], right["gold shots"])
    cheap, expensive = np.transpose(
        [[tracer.scorer.tokens(t.first, each, _RULES) for each in (None, t.reflection)] for t in traces]
    )
    return {
        "right": {name: values.tolist() for name, values in right.items()},
        "cost": {
            "triggered, %": (100 * triggered).tolist(),
            "tokens, gated": np.where(triggered, expensive, cheap).tolist(),
            "tokens, full RAG": expensive.tolist(),
        },
        "signals": {"LSFU": outcomes.uncertainty.tolist(), "entropy": table.entropy.tolist()},
    }


def tables(found: dict[str, Any]) -> Iterator[str]:
    def means(order: str, kind: str) -> dict[str, list[Any]]:
        names = next(iter(found.values()))[order][kind]
        return {row: [mean(name, each[order][kind][row]) for name, each in found.items()] for row in names}

    def ranking(name: str, result: dict[str, Any], signal: str) -> Any:
        values, wrong = np.array(result["signals"][signal]), ~np.array(result["right"]["gold shots"])
        return estimate(name, len(wrong), lambda rows: auroc(values[rows], wrong[rows]))

    pairs = [
        ("gold shots", "baseline"),
        ("gold shots", "highest LSFU"),
        ("gated", "baseline"),
        ("gated", "full RAG"),
    ]
    for order, words in ORDERS.items():
        yield by_set(f"Accuracy in %: {words}.", found, with_differences(means(order, "right"), pairs))
        yield by_set(f"Cost: {words}.", found, means(order, "cost"), 1, 0)
        signals = {
            s: [ranking(name, each[order], s) for name, each in found.items()] for s in ("LSFU", "entropy")
        }
        yield by_set(
            f"AUROC for first-pass errors: {words}.",
            found,
            with_differences(signals, [("LSFU", "entropy")]),
            1,
            2,
        )
    baselines = {words: means(order, "right")["baseline"] for order, words in ORDERS.items()}
    yield by_set(
        "The baseline's accuracy in %, by prompt order.",
        found,
        with_differences(baselines, [tuple(baselines)]),
    )
