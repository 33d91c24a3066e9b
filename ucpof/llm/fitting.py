"""The language model's part of a fit: gold shots, the prompt's layout, and both passes on labelled rows."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec
from ucpof.data.measurements import LlmAnswer, Trace
from ucpof.data.texts import Item
from ucpof.llm.fitted import FittedLlm
from ucpof.llm.forecast import language_model_seconds
from ucpof.llm.language_model import LanguageModel
from ucpof.llm.layout import first_layout, search_layout, write_prompts
from ucpof.llm.policy_fitting import unfitted_policy
from ucpof.llm.probe_texts import with_probes
from ucpof.llm.prompts import Layout, Prompts
from ucpof.llm.shots import apart_from, pick_shots
from ucpof.llm.tracing import MIN_SHARE, Tracer
from ucpof.model.embedder import Embedded
from ucpof.model.head import Head
from ucpof.model.queries import Case, Query, Reading
from ucpof.scoring.calibration import MIN_TRACES
from ucpof.system.progress import Progress, in_chunks
from ucpof.tasks import Task


class LlmFit(NamedTuple):
    """`llm` has no fitted weights yet. `seconds` is the time that a token took."""

    llm: FittedLlm
    shots: tuple[Example, ...]
    traces: Sequence[Trace]
    seconds: float

    @classmethod
    def of(cls, tracer: Tracer, shots: Sequence[Example], traces: Sequence[Trace]) -> "LlmFit":
        prompts, info = tracer.passes.prompts, tracer.passes.backend.info
        policy = unfitted_policy(tracer.config, bool(prompts.neighbors))
        return cls(
            FittedLlm(info, prompts, tracer.scorer, policy), tuple(shots), traces, tracer.seconds_a_token
        )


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

    async def first_layout(self) -> tuple[Layout, list[str]]:
        return await first_layout(self.model.backend, self.config, self.labels, len(self.examples), self.task)

    async def seconds(self, unlabelled: Sequence[str], answered: int) -> list[float]:
        """The least and the most time that it should take. Empty where that is short."""
        await self.first_layout()  # It refuses a format that the model lacks, before any slow step.
        config, texts = self.config, [each.text for each in self.validation or self.examples]
        most = config.fitting.traces
        least = round(MIN_SHARE * most) + 8 if self.task.has_one_answer else most
        counts = [len(set(texts))] if self.validation else [min(len(texts), n) for n in (least, most)]
        asked = min(config.fitting.unlabelled_answers, len(unlabelled)) - answered
        if max(counts) < MIN_TRACES > asked:
            return []
        neighbors = min(config.retrieval.neighbors, len(self.examples))
        return await language_model_seconds(
            self.model, config, texts or unlabelled, len(self.labels), neighbors, counts, max(asked, 0)
        )

    async def teach(
        self, earlier: Sequence[LlmAnswer], texts: Mapping[str, Embedded], head: Head
    ) -> tuple[LlmAnswer, ...]:
        """The `earlier` answers, and new ones for the texts that the head is least sure of.

        The prompt has no shots, and the scores no prior. So the folds can learn from them without meeting
        their held-out examples.
        """
        config, labels = self.config, self.labels
        if (wanted := config.fitting.unlabelled_answers - len(earlier)) <= 0:
            return tuple(earlier)

        def least_sure() -> list[Query]:
            known = {each.text for each in earlier}
            queries = [
                Query.of(Item(text), each, head, config, Reading(self.model.reader.read(text)))
                for text, each in texts.items()
                if text not in known
            ]
            return sorted(queries, key=lambda query: np.ptp(np.sort(query.prior)[-2:]))[:wanted]

        if not (queries := await asyncio.to_thread(least_sure)):
            return tuple(earlier)
        zero_shot = replace(self, examples=())
        tracer = await zero_shot._start((), (await zero_shot.first_layout())[0])
        size = 4 * self.model.chunk
        firsts = await in_chunks(
            "Asking the language model", queries, tracer.passes.first, self.progress, size
        )
        answers = list(earlier)
        for query, first in zip(queries, firsts, strict=True):
            _, scores, baseline, *_ = tracer.scorer.evidence([(first, None)]).terms[0].T
            calibrated, candidates = scores - baseline, tuple(labels[at].label for at in first.shortlist)
            answers.append(
                LlmAnswer(query.text, candidates, tuple((calibrated - calibrated.mean()).tolist()))
            )
        return tuple(answers)

    async def fit(
        self, order: Sequence[int], cases: Mapping[int, Case], validation: Sequence[Case]
    ) -> LlmFit:
        """`order` and `cases` are as in `pick_shots`."""
        config, progress, (layout, open_choices) = self.config, self.progress, await self.first_layout()
        start = partial(self._start, layout=layout)
        shots = await pick_shots(start, self.examples, order, cases, config, progress)
        own = list(apart_from(shots, cases).values())[: config.fitting.traces]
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
        # A rule of the user's needs all the traces that it can get, and so does multi-label's threshold.
        rules = config.abstention, config.gate, config.fast_lane
        has_rule = not self.task.has_one_answer or any(
            rule.model_dump(exclude_defaults=True) for rule in rules
        )
        traces = await tracer.record(validation or own, progress, may_stop=not (validation or has_rule))
        return LlmFit.of(tracer, [self.examples[shot] for shot in shots], traces)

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
        return await Tracer.start(self.model, prompts, self.labels, self.config, self.progress, self.task)

    def _confidence(self, case: Case) -> float:
        return float(self.task.kind.decide(np.array([case.query.prior])).confidence[0])
