"""Fits a classifier whose rows bring their own choices. It has shots and traces, and no head or index."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ucpof.config.settings import PromptSettings
from ucpof.data.examples import Example, given_shots
from ucpof.data.labels import LabelSpec
from ucpof.data.texts import LabelledRow, normalize
from ucpof.llm.fitting import LlmFit, LlmFitting
from ucpof.llm.forecast import language_model_seconds
from ucpof.llm.layout import first_layout, write_prompts
from ucpof.llm.probe_texts import with_probes
from ucpof.llm.tracing import Tracer
from ucpof.model.head import uniform_head
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.queries import Case, Query, QueryMaker
from ucpof.scoring.calibration import MIN_TRACES
from ucpof.system.progress import announce
from ucpof.tasks import MULTIPLE_CHOICE

# With the shots' answers, these are scored at every opening, to notice another model.
_CHECK_NAMES = ("yes", "no")


@dataclass(frozen=True)
class ChoicesFitting(LlmFitting):
    questions: Sequence[LabelledRow]
    validation_questions: Sequence[LabelledRow]

    async def seconds(self, unlabelled: Sequence[str], answered: int) -> list[float]:
        """It is known only once the prompts are, so `fit` announces it."""
        return []

    async def fit(
        self,
        order: Sequence[int],
        cases: Mapping[int, Case],
        validation: Sequence[Case],
        spare: Sequence[Query] = (),
    ) -> LlmFit:
        model, config, progress = self.model, self.config, self.progress
        given, held_out = self.questions, self.validation_questions
        backend, distinct = (
            model.backend,
            list({(normalize(row.text), row.choices): row for row in given}.values()),
        )
        rows = random.Random(config.seed).sample(distinct, len(distinct))
        chosen = given_shots(config.shots.texts, [Example(row.text, 0) for row in given])
        shown = [given[at] for at in chosen] or rows[: config.shots.count]
        names = tuple(dict.fromkeys([*(normalize(str(row.label)) for row in shown), *_CHECK_NAMES]))
        shots = [Example(row.text, names.index(normalize(str(row.label)))) for row in shown]

        task = "" if config.prompt.task == PromptSettings().task else config.prompt.task
        bare = config.updated({"prompt.task": task, "prompt.label_list": False})
        named = [LabelSpec(name, name) for name in names]
        layout, _ = await first_layout(backend, bare, named, 0, MULTIPLE_CHOICE)
        prompts = await write_prompts(backend, bare, layout, named, shots, 0, MULTIPLE_CHOICE)
        prompts = replace(prompts, check_names=names)
        tracer = await Tracer.start(model, prompts, (), config, progress, task=MULTIPLE_CHOICE)
        prompts = await with_probes(backend, prompts, config, [row.text for row in (*rows, *held_out)])
        tracer = replace(tracer, passes=replace(tracer.passes, prompts=prompts))

        answered = {normalize(row.text) for row in shown}
        pool = random.Random(config.seed).sample(held_out, len(held_out)) or rows
        pool = [row for row in pool if normalize(row.text) not in answered]
        pool = pool[: config.fitting.validation_traces if held_out else config.fitting.traces]
        pool = pool[: self.affordable(1 + len(prompts.probes or tracer.scorer.content_free))]
        # Each row also scores its choices after the probe texts.
        if len(pool) >= MIN_TRACES and not model.is_billed:
            passes = len(pool) * (1 + len(prompts.probes or prompts.content_free) // 2)
            announce(
                0, await language_model_seconds(model, config, [row.text for row in pool], 0, 0, [passes])
            )
        queries = await QueryMaker(MULTIPLE_CHOICE, None, uniform_head(0), config)([row.item for row in pool])
        asked = [
            Case(query, row.choices.index(row.label), ExampleIndex())
            for query, row in zip(queries, pool, strict=True)
        ]
        return LlmFit.of(tracer, shots, await tracer.record(asked, progress))
