"""Fits a classifier with its own labels: the prior, gold shots, layout and traces."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import collapse
from ucpof.data.labels import resolve_labels
from ucpof.features.embedding import Embedding
from ucpof.fitting.corpus import EmbeddedExamples, empty_corpus
from ucpof.fitting.dataset import Dataset
from ucpof.fitting.forecast import announce, language_model_seconds
from ucpof.fitting.layout import first_layout, search_layout, write_prompts
from ucpof.fitting.measured import Measured
from ucpof.fitting.policy import MIN_TRACES, check_fast_lane
from ucpof.fitting.shots import given_shots, pick_shots
from ucpof.fitting.tracing import MIN_SHARE, Case, Tracer
from ucpof.fitting.validation import held_out_cases, hold_out
from ucpof.inference.models import LanguageModel
from ucpof.inference.probe_texts import check_texts_suffice, with_probes
from ucpof.state.prompts import Layout
from ucpof.system.progress import Progress


class SingleLabelRecipe:
    def __init__(self, dataset: Dataset, config: Config) -> None:
        seen, rows = (row.label for row in dataset.rows), dataset.validation
        labels = resolve_labels(dataset.declared, seen, config.labels.names, config.labels.descriptions)
        examples, notes = collapse(dataset.rows, labels)
        given_shots(config.shots.texts, examples)
        hold_out(rows, labels, ())  # Every row's label is checked, traced or not.
        most = len(rows) if config.fast_lane.takes_all else config.fitting.validation_traces
        if len(rows) > most:
            notes.append(f"Traced {most:,} of {len(rows):,} rows, as fitting.validation_traces says.")
        held_out = hold_out(random.Random(config.seed).sample(rows, min(len(rows), most)), labels, examples)
        check_texts_suffice(config, len(examples) + len(held_out.rows))
        check_fast_lane(config, np.bincount([example.label for example in examples], minlength=len(labels)))
        self._labels, self._examples, self._held_out = labels, examples, held_out.rows
        self._left_out, self._notes = held_out.left_out + dataset.left_out, notes + held_out.notes
        self.needs_embedder = bool(examples)

    async def measure(
        self, embedding: Embedding | None, model: LanguageModel | None, config: Config, progress: Progress
    ) -> Measured:
        labels, examples = self._labels, self._examples
        start = model and await first_layout(model.backend, config, labels, len(examples))
        embedded = embedding and await EmbeddedExamples.of(examples, labels, embedding, config, progress)
        finetuning = embedded.finetuning.seconds if embedded and embedded.finetuning else 0.0
        announce(finetuning, await self._seconds(model, config) if model else [])
        corpus = await embedded.corpus(progress) if embedded else empty_corpus(len(labels))
        cases = await held_out_cases(self._held_out, embedding, corpus.prior, corpus.index, config, progress)
        suspects = corpus.suspects(labels) if config.prior.kind == "embedding" else []
        measured = Measured(
            labels=labels,
            corpus=corpus,
            traces=[case.prior_trace() for case in cases or corpus.cases.values()],
            source="validation" if cases else "examples",
            left_out=self._left_out if cases else 0,
            notes=[*corpus.notes, *self._notes, *suspects],
        )
        return (
            await self._trace(measured, cases, model, *start, config, progress)
            if model and start
            else measured
        )

    async def _seconds(self, model: LanguageModel, config: Config) -> list[float]:
        texts, most = [each.text for each in self._held_out or self._examples], config.fitting.traces
        counts = (
            [len(set(texts))]
            if self._held_out
            else [min(len(texts), n) for n in (round(MIN_SHARE * most) + 8, most)]
        )
        if max(counts) < MIN_TRACES:
            return []
        neighbors = min(config.retrieval.neighbors, len(self._examples))
        return await language_model_seconds(model, config, texts, len(self._labels), neighbors, counts)

    async def _trace(
        self,
        measured: Measured,
        validation: Sequence[Case],
        model: LanguageModel,
        layout: Layout,
        open_choices: Sequence[str],
        config: Config,
        progress: Progress,
    ) -> Measured:
        """All the steps that need the language model."""
        labels, examples, corpus = self._labels, self._examples, measured.corpus

        async def start(shots: Sequence[int], layout: Layout = layout) -> Tracer:
            chosen = [examples[shot] for shot in shots]
            prompts = await write_prompts(model.backend, config, layout, labels, chosen, len(examples))
            return await Tracer.start(model, prompts, labels, config, progress)

        shots = await pick_shots(start, corpus, config, progress)
        own = list(corpus.cases_apart_from(shots).values())[: config.fitting.traces]
        # Where the examples can choose the layout, the validation rows stay fresh for the risk bound.
        pool, size = (
            own if len(own) >= MIN_TRACES or not validation else validation,
            config.fitting.layout_texts,
        )
        # A layout shows on the texts that the prior is unsure of. Those that come first are traced anyway.
        sample = sorted(pool[: 3 * size // 2], key=lambda case: max(case.query.prior))[:size]
        tracer = await search_layout(partial(start, shots), layout, open_choices, sample, progress)
        # Shots and layout are chosen on the content-free texts, because other probe texts cost far more.
        texts = [example.text for example in (*self._held_out, *examples)]
        if (prompts := await with_probes(model.backend, tracer.passes.prompts, config, texts)).probes:
            tracer = await Tracer.start(model, prompts, labels, config, progress)
        # Validation rows are the user's evidence, and a rule of theirs needs all the traces that it can get.
        rules = config.abstention, config.gate, config.fast_lane
        has_rule = any(rule.model_dump(exclude_defaults=True) for rule in rules)
        traces = await tracer.record(validation or own, progress, may_stop=not (validation or has_rule))
        return replace(measured, tracer=tracer, shots=[examples[shot] for shot in shots], traces=traces)
