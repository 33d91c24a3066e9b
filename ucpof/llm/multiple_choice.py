"""Fits a classifier whose rows bring their own choices. It has shots and traces, and no prior or index."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ucpof.config import Config
from ucpof.config.settings import PromptSettings
from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec
from ucpof.data.texts import LabelledRow, normalize
from ucpof.errors import ConfigError, InputError
from ucpof.llm.language_model import LanguageModel
from ucpof.llm.layout import first_layout, write_prompts
from ucpof.llm.policy_fitting import MIN_TRACES, check_fast_lane
from ucpof.llm.probe_texts import check_texts_suffice, with_probes
from ucpof.llm.shots import given_shots
from ucpof.llm.tracing import Case, Tracer
from ucpof.model.embedder import Embedder
from ucpof.model.queries import QueryMaker
from ucpof.system.progress import Progress
from ucpof.tasks import MULTIPLE_CHOICE
from ucpof.training.corpus import empty_corpus
from ucpof.training.dataset import Dataset
from ucpof.training.forecast import announce, language_model_seconds
from ucpof.training.measured import Measured

# With the shots' answers, these are scored at every opening, to notice another model.
_CANARIES = ("yes", "no")


class MultipleChoiceRecipe:
    needs_embedder = False

    def __init__(self, dataset: Dataset, config: Config) -> None:
        if dataset.declared:
            raise InputError(
                "Give either a list of labels or choices: a multiple-choice row has its own labels."
            )
        if dataset.other_texts.unlabelled:
            raise InputError("A multiple-choice classifier cannot learn from unlabelled texts.")
        if config.decision.method.probes == "batch":
            raise ConfigError(
                f"decision.calibration={config.decision.calibration} averages over texts that "
                "share their labels, which multiple-choice rows do not. Choose ncc."
            )
        if config.labels.names or config.labels.descriptions or config.prompt.label_list is True:
            raise ConfigError("A multiple-choice classifier has no labels to name, describe or list.")
        check_fast_lane(config, np.zeros(0, np.int64))
        check_texts_suffice(config, len(dataset.rows) + len(dataset.validation))
        given = given_shots(config.shots.texts, [Example(row.text, 0) for row in dataset.rows])
        self._rows, self._validation = _shuffled(dataset.rows, config.seed), dataset.validation
        self._shown = [dataset.rows[at] for at in given] or self._rows[: config.shots.count]

    async def measure(
        self, embedder: Embedder | None, model: LanguageModel | None, config: Config, progress: Progress
    ) -> Measured:
        assert model, "Only the fast lane does without one, and that was refused."
        rows, validation, backend = self._rows, self._validation, model.backend
        answers = [normalize(str(row.label)) for row in self._shown]
        canaries = tuple(dict.fromkeys([*answers, *_CANARIES]))
        shots = [Example(row.text, canaries.index(normalize(str(row.label)))) for row in self._shown]

        task = "" if config.prompt.task == PromptSettings().task else config.prompt.task
        bare = config.updated({"prompt.task": task, "prompt.label_list": False})
        named = [LabelSpec(name, name) for name in canaries]
        layout, _ = await first_layout(backend, bare, named, 0)
        prompts = await write_prompts(backend, bare, layout, named, shots, 0, MULTIPLE_CHOICE)
        prompts, corpus = replace(prompts, canaries=canaries), empty_corpus(0)
        tracer = await Tracer.start(model, prompts, (), config, progress, task=MULTIPLE_CHOICE)
        prompts = await with_probes(backend, prompts, config, [row.text for row in (*rows, *validation)])
        tracer = replace(tracer, passes=replace(tracer.passes, prompts=prompts))

        answered = {normalize(row.text) for row in self._shown}
        pool = random.Random(config.seed).sample(validation, len(validation)) or rows
        pool = [row for row in pool if normalize(row.text) not in answered]
        pool = pool[: config.fitting.validation_traces if validation else config.fitting.traces]
        if len(pool) >= MIN_TRACES:  # Each row also scores its choices after the probe texts.
            passes = len(pool) * (1 + len(prompts.probes or prompts.content_free) // 2)
            announce(
                0, await language_model_seconds(model, config, [row.text for row in pool], 0, 0, [passes])
            )
        queries = await QueryMaker(MULTIPLE_CHOICE, None, corpus.prior, config)([row.item for row in pool])
        cases = [
            Case(query, row.choices.index(row.label), corpus.index)
            for query, row in zip(queries, pool, strict=True)
        ]
        traces = await tracer.record(cases, progress)
        return Measured((), corpus, traces, "validation" if validation else "examples", tracer, shots)


def _shuffled(rows: Sequence[LabelledRow], seed: int) -> list[LabelledRow]:
    """Each once, so that no shot is shown twice."""
    distinct = list({(normalize(row.text), row.choices): row for row in rows}.values())
    return random.Random(seed).sample(distinct, len(distinct))
