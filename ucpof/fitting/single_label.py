"""Fits a classifier with its own labels: the prior, gold shots, layout and traces."""

import random
from collections.abc import Sequence
from functools import partial

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import collapse
from ucpof.data.labels import resolve_labels
from ucpof.features.embedding import Embedding
from ucpof.fitting.corpus import build_corpus, unfitted
from ucpof.fitting.dataset import Dataset
from ucpof.fitting.layout import first_layout, search_layout, write_prompts
from ucpof.fitting.policy import MIN_TRACES, check_fast_lane
from ucpof.fitting.shots import given_shots, pick_shots
from ucpof.fitting.summary import suspects
from ucpof.fitting.tracing import Tracer, held_out_cases, hold_out
from ucpof.inference.models import LanguageModel
from ucpof.inference.probe_texts import check_texts_suffice, with_probes
from ucpof.state.fitted import Fitted
from ucpof.state.prompts import Layout
from ucpof.system.progress import Progress, in_chunks


class SingleLabelRecipe:
    def __init__(self, dataset: Dataset, config: Config) -> None:
        seen = (row.label for row in dataset.rows)
        labels = resolve_labels(dataset.declared, seen, config.labels.names, config.labels.descriptions)
        examples, self.notes = collapse(dataset.rows, labels)
        given_shots(config.shots.texts, examples)
        held_out, more_notes = hold_out(dataset.validation, labels, examples)
        self.notes += more_notes
        if len(held_out) > (most := config.fitting.validation_traces):
            self.notes.append(
                f"Traced {most:,} of {len(held_out):,} rows, as fitting.validation_traces says."
            )
        held_out = random.Random(config.seed).sample(held_out, min(len(held_out), most))
        check_texts_suffice(config, len(examples) + len(held_out))
        check_fast_lane(config, np.bincount([example.label for example in examples], minlength=len(labels)))
        self._labels, self._examples, self._held_out = labels, examples, held_out
        self.needs_embedder = bool(examples)

    async def measure(
        self, embedding: Embedding | None, model: LanguageModel, config: Config, progress: Progress
    ) -> Fitted:
        labels, examples, held_out, backend = self._labels, self._examples, self._held_out, model.backend
        layout, open_choices = await first_layout(backend, config, labels, len(examples))
        corpus = await build_corpus(examples, labels, embedding, config, progress)

        async def start(shots: Sequence[int], layout: Layout = layout) -> Tracer:
            chosen = [examples[shot] for shot in shots]
            prompts = await write_prompts(backend, config, layout, labels, chosen, len(examples))
            return await Tracer.start(model, prompts, labels, corpus.index, config)

        shots = await pick_shots(start, corpus, config, progress)
        own = list(corpus.cases_apart_from(shots).values())[: config.fitting.traces]
        cases = await held_out_cases(held_out, embedding, corpus.prior, config) if held_out else own
        # Where the examples can choose the layout, the validation rows stay fresh for the risk bound.
        searching = own if len(own) >= MIN_TRACES else cases
        sample = searching[: config.fitting.layout_texts]
        tracer, searched = await search_layout(partial(start, shots), layout, open_choices, sample, progress)
        traces = searched if searching is cases else []
        # Shots and layout are chosen on the content-free texts, because other probe texts cost far more.
        texts = [example.text for example in (*held_out, *examples)]
        if (prompts := await with_probes(backend, tracer.passes.prompts, config, texts)).probes:
            tracer, traces = await Tracer.start(model, prompts, labels, corpus.index, config, progress), []
        traces += await in_chunks("Traces", cases[len(traces) :], tracer.trace, progress)

        chosen = [examples[shot] for shot in shots]
        self.notes += suspects(corpus, labels) if config.prior.kind == "embedding" else []
        return unfitted(tracer, corpus, chosen, traces, "validation" if held_out else "examples")
