"""Fits a classifier whose rows bring their own choices. It has shots and traces, and no prior or index."""

import random
from collections.abc import Sequence
from dataclasses import replace

from ucpof.config import Config
from ucpof.config.settings import PromptSettings
from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec
from ucpof.data.measurements import Trace
from ucpof.data.texts import LabelledRow, normalize
from ucpof.errors import ConfigError
from ucpof.fitting.budget import write_prompts
from ucpof.fitting.corpus import empty_corpus
from ucpof.fitting.layout import first_layout
from ucpof.fitting.shots import given_shots
from ucpof.fitting.tracing import Tracer
from ucpof.fitting.unfitted import unfitted
from ucpof.inference.cloze import QUESTION, read_choices
from ucpof.inference.models import Models
from ucpof.inference.probe_texts import check_texts_suffice, with_probes
from ucpof.state.fitted import Fitted
from ucpof.system.progress import Progress, in_chunks

# With the shots' answers, these stand in for labels: their scores show when the model is another.
_WITNESSES = ("yes", "no")


def check_multiple_choice(
    config: Config, rows: Sequence[LabelledRow], validation: Sequence[LabelledRow]
) -> None:
    if config.decision.method.probes == "batch":
        raise ConfigError(
            f"decision.calibration={config.decision.calibration} averages over texts that "
            "share their labels, which multiple-choice rows do not. Choose ncc."
        )
    if config.labels.names or config.labels.descriptions or config.prompt.label_list is True:
        raise ConfigError("A multiple-choice classifier has no labels to name, describe or list.")
    if config.fast_lane.max_loss:
        raise ConfigError("A multiple-choice classifier has no prior, so it can have no fast lane.")
    check_texts_suffice(config, len(rows) + len(validation))
    given_shots(config.shots.texts, [Example(row.text, 0) for row in rows])


async def measure_choices(
    models: Models,
    config: Config,
    rows: Sequence[LabelledRow],
    validation: Sequence[LabelledRow],
    progress: Progress,
) -> tuple[Fitted, list[str]]:
    shown = [rows[at] for at in given_shots(config.shots.texts, [Example(row.text, 0) for row in rows])]
    rows = _shuffled(rows, config.seed)
    shown = shown or rows[: config.shots.count]
    names = list(dict.fromkeys([*(normalize(str(row.label)) for row in shown), *_WITNESSES]))
    labels = tuple(LabelSpec(name, name) for name in names)
    shots = [Example(row.text, names.index(normalize(str(row.label)))) for row in shown]

    task = "" if config.prompt.task == PromptSettings().task else config.prompt.task
    bare = config.updated({"prompt.task": task, "prompt.label_list": False})
    layout, _ = await first_layout(models.backend, bare, labels, 0)
    prompts = replace(await write_prompts(models.backend, bare, layout, labels, shots, 0), question=QUESTION)
    corpus = empty_corpus(len(labels))
    tracer = await Tracer.start(models, prompts, labels, corpus.index, config)
    prompts = await with_probes(models.backend, prompts, config, [row.text for row in (*rows, *validation)])
    tracer = replace(tracer, passes=replace(tracer.passes, prompts=prompts))

    async def trace(some: Sequence[LabelledRow]) -> list[Trace]:
        firsts = await read_choices(tracer.passes, config, [(row.text, row.choices) for row in some])
        return [
            Trace(r.text, r.choices.index(r.label), first, None)
            for r, first in zip(some, firsts, strict=True)
        ]

    answered = {normalize(row.text) for row in shown}
    pool = [row for row in _shuffled(validation, config.seed) or rows if normalize(row.text) not in answered]
    most = config.fitting.validation_traces if validation else config.fitting.traces
    traces = await in_chunks("Traces", pool[:most], trace, progress)
    fitted = unfitted(tracer, corpus, shots, traces, "validation" if validation else "examples")
    return replace(fitted, multiple_choice=True), []


def _shuffled(rows: Sequence[LabelledRow], seed: int) -> list[LabelledRow]:
    """A repeated row would count twice."""
    distinct = list({(normalize(row.text), row.choices): row for row in rows}.values())
    return random.Random(seed).sample(distinct, len(distinct))
