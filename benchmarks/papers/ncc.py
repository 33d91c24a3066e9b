"""NCC's classification tables: the calibration family with five shots and with none, and length penalties."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.estimates import Estimate, by_set, estimate, with_differences
from benchmarks.papers.plan import Bench, Plan
from ucpof import Config
from ucpof.config.methods import METHODS, Penalty
from ucpof.data.measurements import FirstPass, Trace
from ucpof.llm.calibration import FORMS
from ucpof.llm.matching import Matcher
from ucpof.llm.passes import Passes, ReflectionInput
from ucpof.llm.policy import UNFITTED
from ucpof.llm.policy_fitting import tune_alpha
from ucpof.llm.probe_texts import domain_texts, generated_texts
from ucpof.llm.scorer import LlmScorer
from ucpof.llm.shots import apart_from, spread_evenly
from ucpof.model.queries import Query, QueryMaker
from ucpof.scoring.metrics import macro_f1
from ucpof.system.progress import in_chunks
from ucpof.tasks import SINGLE_LABEL
from ucpof.training.validation import held_out_cases

LARGE_MODEL = "Qwen/Qwen2.5-7B"
SETS = ("ag_news", "sst5", "trec50", "banking77", "clinc150")

_ALPHA_TEXTS = 60


async def measure(plan: Plan) -> dict[str, Any]:
    config = plan.config("ncc-paper")
    bench = await Bench.open(plan, config)
    queries = [
        case.query
        for case in await held_out_cases(
            bench.tests,
            QueryMaker(SINGLE_LABEL, bench.embedder, bench.head, config),
            bench.index,
            plan.progress,
        )
    ]
    found: dict[str, Any] = {"truth": [row.label for row in bench.tests]}
    for setting, count, seeds in (("few", config.shots.count, plan.seeds), ("zero", 0, 1)):
        runs = []
        for seed in range(seeds):
            order = np.random.default_rng(seed).permutation(len(bench.examples)).tolist()
            shots = spread_evenly(order, bench.examples, count)
            passes = await bench.passes(config, shots)
            firsts = await in_chunks(f"{count} shots, seed {seed}", queries, passes.first, plan.progress)
            scorer = LlmScorer(
                tuple(spec.label for spec in bench.labels),
                content_free=await passes.content_free(),
            )
            runs.append(await _family(bench, passes, scorer, firsts, config.updated({"seed": seed}), plan))
            if count and not seed:
                found |= await _penalties(bench, passes, scorer, firsts, shots, plan)
        found[setting] = {name: [run[name] for run in runs] for name in runs[0]}
        found[setting]["gen+sbert"] = [
            await _matched(bench, queries, config.updated({"retrieval.neighbors": count}), plan)
        ]
    return found


def answers(scorer: LlmScorer, firsts: Sequence[FirstPass]) -> list[int]:
    return [scorer.first_answer(first, UNFITTED["last_pass"].first)[0] for first in firsts]


async def _family(
    bench: Bench, passes: Passes, scorer: LlmScorer, firsts: Sequence[FirstPass], config: Config, plan: Plan
) -> dict[str, list[int]]:
    """Without shots, only the methods of the paper's zero-shot table."""
    probes: dict[str | None, Sequence[Any]] = {None: (), "content_free": ()}
    if passes.prompts.shots:
        texts = {
            "domain": domain_texts([example.text for example in bench.examples], config.seed),
            "generated": await generated_texts(passes.backend, passes.prompts, config),
        }
        for kind, each in texts.items():
            probes[kind] = await in_chunks(f"Probe texts, {kind}", each, passes.probe, plan.progress)
        probes["batch"] = [first.logprobs for first in firsts]
    return {
        name: answers(
            replace(
                scorer,
                probes=tuple(probes[each.probes]),
                penalty=Penalty(each.penalty),
                calibrated=bool(each.probes),
            ),
            firsts,
        )
        for name, each in METHODS.items()
        if each.probes in probes and not each.matches
    }


async def _penalties(
    bench: Bench,
    passes: Passes,
    scorer: LlmScorer,
    firsts: Sequence[FirstPass],
    shots: Sequence[int],
    plan: Plan,
) -> dict[str, Any]:
    """Each form under contextual calibration, with α tuned on examples."""
    cases = list(apart_from(shots, bench.cases).values())[:_ALPHA_TEXTS]
    measured = await in_chunks("Tuning α", [case.query for case in cases], passes.first, plan.progress)
    traces = tuple(Trace("", case.label, first, None) for case, first in zip(cases, measured, strict=True))
    config = plan.config("ncc-paper")
    scorers = {
        form: tune_alpha(replace(scorer, penalty=Penalty(form)), traces, True, config) for form in FORMS
    }
    return {
        "penalties": {form: [answers(each, firsts)] for form, each in scorers.items()},
        "alphas": {form: each.penalty.alpha for form, each in scorers.items()},
    }


async def _matched(bench: Bench, queries: Sequence[Query], config: Config, plan: Plan) -> list[int]:
    """Gen+SBERT as the paper ran it: the nearest examples are the only shots."""
    passes = await bench.passes(config, [])
    matcher, names = (
        Matcher(bench.model.backend, bench.embedder),
        [spec.name for spec in bench.labels],
    )

    async def match(some: Sequence[Query]) -> list[int]:
        [query] = some
        neighbors = await bench.index.nearest(query.vector, passes.prompts.neighbors)
        _, [prompt] = await passes.write(ReflectionInput(query, neighbors, 0), content_free=False)
        return [int((await matcher.similarities(prompt, names))[0].argmax())]

    return await in_chunks("Gen+SBERT", queries, match, plan.progress, 1)


def _f1(name: str, truth: Sequence[int], runs: Sequence[Sequence[int]]) -> Estimate:
    true, answered = np.array(truth), np.array(runs)
    return estimate(
        name, len(true), lambda rows: np.mean([macro_f1(true[rows], run[rows]) for run in answered])
    )


def tables(found: dict[str, Any]) -> Iterator[str]:
    def rows(setting: str) -> dict[str, list[Estimate]]:
        methods = next(iter(found.values()))[setting]
        return {
            m: [_f1(name, each["truth"], each[setting][m]) for name, each in found.items()] for m in methods
        }

    pairs = [("ncc", other) for other in ("raw", "norm", "cc", "gen+sbert")]
    yield by_set(
        "Macro-F1 in %, five shots.",
        found,
        with_differences(rows("few"), [*pairs, ("ndc", "ncc"), ("nbc", "ncc")]),
    )
    yield by_set("Macro-F1 in %, zero-shot.", found, with_differences(rows("zero"), pairs))
    yield by_set("Macro-F1 in % by length penalty, one seed.", found, rows("penalties"))
    tuned = [form for form, (_, alphas) in FORMS.items() if alphas]
    yield "Tuned α: " + "; ".join(
        f"{form} {', '.join(str(each['alphas'][form]) for each in found.values())}" for form in tuned
    )
