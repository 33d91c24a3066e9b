"""Fitting from start to end: the prior, gold shots, layout, traces and policy."""

import asyncio
import logging
import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ucpof.config import Config
from ucpof.errors import InputError
from ucpof.examples import Example
from ucpof.fitted import Fitted
from ucpof.fitting.abstention import ABSTAIN_ALWAYS, fit_abstention
from ucpof.fitting.budget import write_prompts
from ucpof.fitting.corpus import build_corpus
from ucpof.fitting.duplicates import collapse
from ucpof.fitting.layout import first_layout, race
from ucpof.fitting.policy import FEWEST_TRACES, fit_policy, unfitted_policy
from ucpof.fitting.progress import Progress, in_chunks
from ucpof.fitting.recorder import held_out_cases, hold_out
from ucpof.fitting.shots import given_shots, pick_shots
from ucpof.fitting.summary import summarise, suspects
from ucpof.fitting.tracing import Tracer
from ucpof.labels import Label, LabelFinder, LabelSpec, resolve_labels
from ucpof.models import Models
from ucpof.prompts import Layout
from ucpof.recording import Recording, examples_fingerprint, prompts_fingerprint
from ucpof.texts import Given

logger = logging.getLogger(__name__)


async def fit(
    rows: Sequence[Given],
    declared: Sequence[Label | LabelSpec],
    validation: Sequence[Given],
    config: Config,
    progress: Progress,
) -> tuple[Fitted, Models]:
    """All that is wrong with the input shows before a model is opened. The caller closes the models."""
    seen = (row.label for row in rows)
    labels = resolve_labels(declared, seen, config.labels.names, config.labels.descriptions)
    finder = LabelFinder(labels)
    examples, notes = collapse(
        [Example(row.text, finder.require(row.label, row.place)) for row in rows], labels
    )
    given_shots(config.shots.texts, examples)
    held_out, more_notes = hold_out(validation, labels, examples)
    if len(held_out) > (most := config.fitting.validation_traces):
        more_notes.append(
            f"Traced {most:,} of {len(held_out):,} validation rows, as fitting.validation_traces says."
        )
    held_out = random.Random(config.seed).sample(held_out, min(len(held_out), most))

    models = await Models.open(config, embedder=bool(examples))
    try:
        fitted, found = await _measure(models, models.pinned(config), labels, examples, held_out, progress)
        fitted, lacking = await asyncio.to_thread(_decide, fitted)
        summary = await asyncio.to_thread(summarise, fitted, [*lacking, *notes, *more_notes, *found])
    except BaseException:
        await models.backend.aclose()
        raise
    logger.info(
        "Fitted %d labels on %d examples, with %d traces.",
        len(labels),
        len(examples),
        len(fitted.recording.traces),
    )
    return replace(fitted, declared=fitted.judge.labels[: len(declared)], summary=summary), models


async def fit_and_close(
    rows: Sequence[Given],
    declared: Sequence[Label | LabelSpec],
    validation: Sequence[Given],
    config: Config,
    progress: Progress,
) -> Fitted:
    fitted, models = await fit(rows, declared, validation, config, progress)
    await models.backend.aclose()
    return fitted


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
        return await Tracer.start(backend, prompts, labels, corpus.index, config)

    shots = await pick_shots(start, corpus, config, progress)
    own = list(corpus.cases_apart_from(shots).values())[: config.fitting.traces]
    cases = await held_out_cases(held_out, models, corpus.prior, config) if held_out else own
    # Where the examples can choose the layout, the validation rows stay unspent for the promise.
    racing = own if len(own) >= FEWEST_TRACES else cases
    sample = racing[: config.fitting.layout_texts]
    tracer, raced = await race(partial(start, shots), layout, open_choices, sample, progress)
    traces = raced if racing is cases else []
    traces += await in_chunks("Traces", cases[len(traces) :], tracer.trace, progress)

    prompts = tracer.passes.prompts
    recording = Recording(
        source="validation" if held_out else "examples",
        prompts=prompts_fingerprint(config, labels, prompts, backend.info.top_k),
        examples=examples_fingerprint(config, examples),
        judge=tracer.judge,
        traces=tuple(traces),
    )
    fitted = Fitted(
        config=config,
        model=backend.info,
        labels=labels,
        declared=(),
        shots=tuple(examples[shot] for shot in shots),
        prompts=prompts,
        policy=unfitted_policy(config, bool(prompts.neighbors)),
        summary="",
        judge=tracer.judge,
        examples=tuple(examples),
        vectors=corpus.vectors,
        prior=corpus.prior,
        recording=recording,
    )
    return fitted, suspects(corpus, labels) if config.prior.kind == "embedding" else []


def _decide(fitted: Fitted) -> tuple[Fitted, list[str]]:
    """All the steps that need only the traces. A rule that they cannot bear must not cost the fit."""
    recording, config = fitted.recording, fitted.config
    policy = fit_policy(recording.table, config) if recording.traces else fitted.policy
    try:
        abstention, notes = fit_abstention(recording, policy, config), []
    except InputError as error:
        abstention, notes = (
            ABSTAIN_ALWAYS,
            [f"{error} Until `ucpof tune` sets a rule, every answer abstains."],
        )
    return replace(fitted, policy=replace(policy, abstention=abstention)), notes
