"""The language model's part of a fit: gold shots, the prompt's layout, and both passes on labelled rows."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec
from ucpof.data.measurements import HeadResult, Trace
from ucpof.llm.chat import ChatPasses, Said
from ucpof.llm.fitted import FittedLlm
from ucpof.llm.forecast import CallPlan, language_model_seconds
from ucpof.llm.language_model import LanguageModel
from ucpof.llm.layout import first_layout, search_layout, write_prompts
from ucpof.llm.multi_label import passes_for
from ucpof.llm.passes import Passes, can_reflect
from ucpof.llm.policy_fitting import (
    fitted_weights,
    set_thresholds,
    tune_alpha,
    unfitted_policy,
    unmeasured_rules,
    with_spare,
)
from ucpof.llm.probe_texts import with_probes
from ucpof.llm.prompts import Layout, Prompts
from ucpof.llm.shots import apart_from, one_a_label, pick_shots
from ucpof.llm.teacher import Teacher
from ucpof.llm.tracing import Tracer
from ucpof.model.queries import Case, Query
from ucpof.model.scorer import Rules
from ucpof.scoring.calibration import MIN_TRACES
from ucpof.system.progress import Progress, in_chunks
from ucpof.tasks import Task

_SPARE_CALLS = 2  # For a server that refuses the form of a request, which is then sent in another.
_SPARE_PASSES = 200


class LlmFit(NamedTuple):
    """`llm` has no fitted weights yet. `seconds` is the time that a token took."""

    llm: FittedLlm
    shots: tuple[Example, ...]
    traces: Sequence[Trace]
    seconds: float
    notes: Sequence[str] = ()
    spare: Sequence[HeadResult] = ()

    @classmethod
    def of(cls, tracer: Tracer, shots: Sequence[Example], traces: Sequence[Trace]) -> "LlmFit":
        prompts, info, bill = tracer.passes.prompts, tracer.passes.backend.info, tracer.passes.model.bill
        policy = unfitted_policy(tracer.config, can_reflect(prompts, info), info.has_logprobs)
        return cls(
            FittedLlm(info, prompts, tracer.scorer, policy),
            tuple(shots),
            traces,
            tracer.seconds_a_token,
            [bill.describe()] * tracer.passes.model.is_billed,
        )

    def calibrated(self, config: Config, from_examples: bool) -> tuple[FittedLlm, Rules]:
        """With its weights, which it keeps also where the rules leave it unused."""
        if not self.traces:
            weights = with_spare(self.llm.policy, self.llm.scorer, self.spare)
            return replace(self.llm, policy=weights), unmeasured_rules(
                weights, config, self.llm.info.has_logprobs
            )
        scorer = tune_alpha(self.llm.scorer, self.traces, from_examples, config)
        table = scorer.table(self.traces, from_examples)
        weights = with_spare(fitted_weights(table, config), scorer, self.spare)
        return replace(self.llm, scorer=scorer, policy=weights), set_thresholds(table, weights, config)


@dataclass(frozen=True)
class LlmFitting:
    """For a classifier with its own labels. `multiple_choice.py` has the other kind."""

    model: LanguageModel
    config: Config
    task: Task
    labels: Sequence[LabelSpec]
    examples: Sequence[Example]
    validation: Sequence[Example]
    progress: Progress
    _said: Said = field(default_factory=dict, init=False)

    async def first_layout(self) -> tuple[Layout, list[str]]:
        return await first_layout(self.model.backend, self.config, self.labels, len(self.examples), self.task)

    async def seconds(self, unlabelled: Sequence[str], answered: int) -> list[float]:
        """The least and the most time that it should take. Empty where that is short."""
        await self.first_layout()  # It refuses a format that the model lacks, before any slow step.
        config, texts = self.config, [each.text for each in self.validation or self.examples]
        count = len(set(texts)) if self.validation else min(len(texts), config.fitting.traces)
        asked = max(min(config.fitting.unlabelled_answers, len(unlabelled)) - answered, 0)
        asked = asked if config.decision.trust_unmeasured else 0
        if self.model.is_billed or count < MIN_TRACES > asked:  # To time it would take calls.
            return []
        neighbors = min(config.retrieval.neighbors, len(self.examples))
        return await language_model_seconds(
            self.model, config, texts or unlabelled, len(self.labels), neighbors, [count], asked
        )

    async def teacher(self, shown: Sequence[Example]) -> Teacher:
        """Its shots and neighbors come from the `shown` examples alone."""
        layout, _ = await self.first_layout()
        shots = [shown[at] for at in one_a_label(range(len(shown)), shown, self.config.shots.count)]
        prompts = await self._prompts(shots, layout)
        passes = passes_for(self.task, self.model)(self.model, prompts, self.labels, False, self.task)
        passes = replace(passes, end_token=await passes.ends_matter(passes.offered))
        return Teacher(self._remembering(passes), self.progress)

    def affordable(self, calls_each: int = 1) -> int:
        """How many more texts the limit on calls allows."""
        left = self.model.bill.left if self.model.is_billed else sys.maxsize
        return max(left - _SPARE_CALLS, 0) // calls_each

    @property
    def calls_to_measure(self) -> int:
        """What teaching has to leave of the limit."""
        plan = CallPlan.of(self.config, len(self.examples), len(self.validation), self._has_logprobs)
        return plan.setup + min(plan.measured * plan.calls_a_row, (self.model.bill.limit or sys.maxsize) // 3)

    async def fit(
        self,
        order: Sequence[int],
        cases: Mapping[int, Case],
        validation: Sequence[Case],
        spare: Sequence[Query] = (),
    ) -> LlmFit:
        """`order` and `cases` are as in `pick_shots`. The `spare` texts have no labels."""
        config, progress, (layout, open_choices) = self.config, self.progress, await self.first_layout()
        start = partial(self._start, layout=layout)
        tried = {"fitting.shot_candidates": max(min(config.fitting.shot_candidates, self.affordable(10)), 1)}
        shots = await pick_shots(start, self.examples, order, cases, config.updated(tried), progress)
        apart = list(apart_from(shots, cases).values())
        own = apart[: config.fitting.traces]
        # Where the examples can choose the layout, the validation rows stay fresh for the risk bound.
        pool = own if len(own) >= MIN_TRACES or not validation else [c for c in validation if c.label >= 0]
        # A layout shows on the texts that the head is unsure of. Those that come first are traced anyway.
        size = config.fitting.layout_texts
        sample = sorted(pool[: 3 * size // 2], key=self._confidence)[:size]
        tracer = await search_layout(partial(self._start, shots), layout, open_choices, sample, progress)
        # Shots and layout are chosen on the content-free texts, because other probe texts cost far more.
        texts = [example.text for example in (*self.validation, *self.examples)]
        texts = await self.model.words(texts) if config.decision.method.probes in ("domain", "batch") else []
        if (prompts := await with_probes(self.model.backend, tracer.passes.prompts, config, texts)).probes:
            tracer = await Tracer.start(self.model, prompts, self.labels, config, progress, self.task)
        if config.fast_lane.model_share is None:
            traces = await tracer.record(validation or own, progress)
        else:
            traces = await self._trace_least_sure(tracer, validation, apart)
        measured: Sequence[HeadResult] = [query.alone() for query in spare]
        if any(trace.reflection for trace in traces) and not self.model.is_billed:
            measured = await in_chunks("Measuring", spare[:_SPARE_PASSES], tracer.passes.first, progress)
        return LlmFit.of(tracer, [self.examples[shot] for shot in shots], traces)._replace(spare=measured)

    async def _trace_least_sure(
        self, tracer: Tracer, validation: Sequence[Case], examples: Sequence[Case]
    ) -> list[Trace]:
        """The other rows get the head's result alone."""
        plan = CallPlan.of(self.config, len(examples), len(validation), self._has_logprobs)
        count = min(plan.measured, self.affordable(plan.calls_a_row))
        rows = validation or examples[: max(2 * count, self.config.fitting.traces)]
        chosen = sorted(range(len(rows)), key=lambda at: self._confidence(rows[at]))[:count]
        traced = dict(
            zip(chosen, await tracer.record([rows[at] for at in chosen], self.progress), strict=True)
        )
        return [traced.get(at) or case.head_trace() for at, case in enumerate(rows)]

    async def reworded(self, llm: FittedLlm, shots: Sequence[Example]) -> FittedLlm:
        """For other labels or shots than `llm` was fitted with. Its layout, phrases and policy stay."""
        prompts = await self._prompts(shots, llm.prompts.layout)
        kept = "question", "first_answer_note", "content_free", "probes"
        prompts = replace(prompts, **{name: getattr(llm.prompts, name) for name in kept})
        tracer = await Tracer.start(self.model, prompts, self.labels, self.config, self.progress, self.task)
        return replace(llm, prompts=prompts, scorer=replace(tracer.scorer, penalty=llm.scorer.penalty))

    async def _prompts(self, shots: Sequence[Example], layout: Layout) -> Prompts:
        backend, examples = self.model.backend, len(self.examples)
        words = await self.model.words([shot.text for shot in shots])
        shots = [replace(shot, text=text) for shot, text in zip(shots, words, strict=True)]
        return await write_prompts(backend, self.config, layout, self.labels, shots, examples, self.task)

    async def _start(self, shots: Sequence[int], layout: Layout) -> Tracer:
        prompts = await self._prompts([self.examples[shot] for shot in shots], layout)
        tracer = await Tracer.start(self.model, prompts, self.labels, self.config, self.progress, self.task)
        return replace(tracer, passes=self._remembering(tracer.passes))

    def _remembering(self, passes: Passes) -> Passes:
        return replace(passes, said=self._said) if isinstance(passes, ChatPasses) else passes

    @property
    def _has_logprobs(self) -> bool:
        return self.model.backend.info.has_logprobs

    def _confidence(self, case: Case) -> float:
        return float(self.task.kind.decide(np.array([case.query.prior])).confidence[0])
