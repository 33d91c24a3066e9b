"""Fitting from start to end: the prior, gold shots, layout, traces and policy."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import Example, collapse
from ucpof.data.labels import Label, LabelFinder, LabelSpec, resolve_labels
from ucpof.data.texts import LabelledRow
from ucpof.errors import InputError
from ucpof.fitting.abstention import ABSTAIN_ALWAYS, fit_abstention
from ucpof.fitting.budget import write_prompts
from ucpof.fitting.corpus import build_corpus
from ucpof.fitting.layout import first_layout, race
from ucpof.fitting.multiple_choice import check_multiple_choice, measure_choices
from ucpof.fitting.policy import MIN_TRACES, check_fast_lane, fit_policy, tune_alpha
from ucpof.fitting.shots import given_shots, pick_shots
from ucpof.fitting.summary import summarise, suspects
from ucpof.fitting.tracing import Tracer, held_out_cases, hold_out
from ucpof.fitting.unfitted import unfitted
from ucpof.inference.models import Models
from ucpof.inference.probe_texts import check_texts_suffice, with_probes
from ucpof.state.fitted import Fitted
from ucpof.state.prompts import Layout
from ucpof.system.progress import Progress, in_chunks

logger = logging.getLogger(__name__)


async def fit(
    rows: Sequence[LabelledRow],
    declared: Sequence[Label | LabelSpec],
    validation: Sequence[LabelledRow],
    config: Config,
    progress: Progress,
) -> tuple[Fitted, Models]:
    """All that is wrong with the input shows before a model is opened. The caller closes the models."""
    seen = (row.label for row in rows)
    labels = resolve_labels(declared, seen, config.labels.names, config.labels.descriptions)
    finder = LabelFinder(labels)
    examples, notes = collapse(
        [Example(row.text, finder.require(row.label, row.location)) for row in rows], labels
    )
    given_shots(config.shots.texts, examples)
    held_out, more_notes = hold_out(validation, labels, examples)
    if len(held_out) > (most := config.fitting.validation_traces):
        more_notes.append(
            f"Traced {most:,} of {len(held_out):,} validation rows, as fitting.validation_traces says."
        )
    held_out = random.Random(config.seed).sample(held_out, min(len(held_out), most))

    check_texts_suffice(config, len(examples) + len(held_out))
    check_fast_lane(config, np.bincount([example.label for example in examples], minlength=len(labels)))

    def measure(models: Models, pinned: Config) -> Awaitable[tuple[Fitted, list[str]]]:
        return _measure(models, pinned, labels, examples, held_out, progress)

    fitted, models = await _fit_with(measure, config, notes + more_notes, embedder=bool(examples))
    return replace(fitted, declared=fitted.judge.labels[: len(declared)]), models


async def fit_multiple_choice(
    rows: Sequence[LabelledRow], validation: Sequence[LabelledRow], config: Config, progress: Progress
) -> tuple[Fitted, Models]:
    check_multiple_choice(config, rows, validation)
    measure = partial(measure_choices, rows=rows, validation=validation, progress=progress)
    return await _fit_with(measure, config, [], embedder=False)


async def closed(fitting: Awaitable[tuple[Fitted, Models]]) -> Fitted:
    fitted, models = await fitting
    await models.backend.aclose()
    return fitted


async def _fit_with(
    measure: Callable[[Models, Config], Awaitable[tuple[Fitted, list[str]]]],
    config: Config,
    notes: Sequence[str],
    *,
    embedder: bool,
) -> tuple[Fitted, Models]:
    models = await Models.open(config, embedder=embedder)
    try:
        fitted, found = await measure(models, models.pinned(config))
        fitted, lacking = await asyncio.to_thread(_decide, fitted)
        summary = await asyncio.to_thread(summarise, fitted, [*lacking, *notes, *found])
    except BaseException:
        await models.backend.aclose()
        raise
    counts = len(fitted.labels), len(fitted.examples), len(fitted.recording.traces)
    logger.info("Fitted %d labels on %d examples, with %d traces.", *counts)
    return replace(fitted, summary=summary), models


async def _measure(
    models: Models,
    config: Config,
    labels: tuple[LabelSpec, ...],
    examples: Sequence[Example],
    held_out: Sequence[Example],
    progress: Progress,
) -> tuple[Fitted, list[str]]:
    """All the steps that need a model."""
    backend = models.backend
    layout, open_choices = await first_layout(backend, config, labels, len(examples))
    corpus = await build_corpus(examples, labels, models.embedding, config, progress)

    async def start(shots: Sequence[int], layout: Layout = layout) -> Tracer:
        chosen = [examples[shot] for shot in shots]
        prompts = await write_prompts(backend, config, layout, labels, chosen, len(examples))
        return await Tracer.start(models, prompts, labels, corpus.index, config)

    shots = await pick_shots(start, corpus, config, progress)
    own = list(corpus.cases_apart_from(shots).values())[: config.fitting.traces]
    cases = await held_out_cases(held_out, models, corpus.prior, config) if held_out else own
    # Where the examples can choose the layout, the validation rows stay unspent for the promise.
    racing = own if len(own) >= MIN_TRACES else cases
    sample = racing[: config.fitting.layout_texts]
    tracer, raced = await race(partial(start, shots), layout, open_choices, sample, progress)
    traces = raced if racing is cases else []
    # Shots and layout are chosen on the content-free texts, because other probe texts cost far more.
    texts = [example.text for example in (*held_out, *examples)]
    if (prompts := await with_probes(backend, tracer.passes.prompts, config, texts)).probes:
        tracer, traces = await Tracer.start(models, prompts, labels, corpus.index, config, progress), []
    traces += await in_chunks("Traces", cases[len(traces) :], tracer.trace, progress)

    chosen = [examples[shot] for shot in shots]
    fitted = unfitted(tracer, corpus, chosen, traces, "validation" if held_out else "examples")
    return fitted, suspects(corpus, labels) if config.prior.kind == "embedding" else []


def _decide(fitted: Fitted) -> tuple[Fitted, list[str]]:
    """All the steps that need only the traces. A rule that they cannot bear must not cost the fit."""
    recording, config, policy = fitted.recording, fitted.config, fitted.policy
    if recording.traces:
        recording = tune_alpha(recording, config)
        policy = fit_policy(recording.table, config)
    try:
        abstention, notes = fit_abstention(recording, policy, config), []
    except InputError as error:
        abstention, notes = (
            ABSTAIN_ALWAYS,
            [f"{error} Until `ucpof tune` sets a rule, every answer abstains."],
        )
    policy = replace(policy, abstention=abstention)
    return replace(fitted, policy=policy, judge=recording.judge, recording=recording), notes
