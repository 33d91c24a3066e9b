"""Fits a classifier with its own labels, one a text or several: the prior, gold shots, layout and traces."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import fits_no_label, members, resolve_labels
from ucpof.data.texts import normalize
from ucpof.errors import ConfigError, InputError
from ucpof.llm.language_model import LanguageModel
from ucpof.llm.layout import first_layout, search_layout, write_prompts
from ucpof.llm.policy_fitting import MIN_TRACES, check_fast_lane
from ucpof.llm.probe_texts import check_texts_suffice, with_probes
from ucpof.llm.prompts import Layout
from ucpof.llm.shots import given_shots, pick_shots
from ucpof.llm.teacher import answer_unsure
from ucpof.llm.thresholds import Changes
from ucpof.llm.tracing import MIN_SHARE, Case, Tracer
from ucpof.model.embedder import Embedder
from ucpof.model.passages import searched_from
from ucpof.model.queries import QueryMaker
from ucpof.system.progress import Progress
from ucpof.training.corpus import Corpus, EmbeddedExamples, empty_corpus
from ucpof.training.dataset import Dataset
from ucpof.training.fitted import OtherTexts
from ucpof.training.forecast import announce, language_model_seconds
from ucpof.training.head import change_in_accuracy, has_few_examples
from ucpof.training.measured import Measured
from ucpof.training.self_training import MIN_TEXTS, UNCHECKED, draw
from ucpof.training.validation import held_out_cases, hold_out


class OwnLabelsRecipe:
    def __init__(self, dataset: Dataset, config: Config) -> None:
        given, rows = [row for row in dataset.rows if not fits_no_label(row.label)], dataset.validation
        task = self._task = type(dataset.task)()
        seen = (label for row in given for label in members(row.label))
        labels = resolve_labels(dataset.declared, seen, config.labels.names, config.labels.descriptions)
        examples, notes = task.collapse(given, labels)
        given_shots(config.shots.texts, examples)
        others = _other_texts(dataset, examples, config, notes)
        hold_out(rows, labels, ())  # Every row's label is checked, traced or not.
        most = len(rows) if config.fast_lane.takes_all else config.fitting.validation_traces
        if len(rows) > most:
            notes.append(f"Traced {most:,} of {len(rows):,} rows, as fitting.validation_traces says.")
        drawn = random.Random(config.seed).sample(rows, min(len(rows), most))
        held_out = hold_out(drawn, labels, examples, out_of_scope=others.out_of_scope)
        check_texts_suffice(config, len(examples) + len(held_out.rows))
        counts = task.counts(examples, len(labels))
        check_fast_lane(config, counts + (config.fast_lane.takes_all or has_few_examples(counts)))
        self._labels, self._examples, self._held_out, self._others = labels, examples, held_out.rows, others
        self._left_out, self._notes = held_out.left_out + dataset.left_out, notes + held_out.notes
        self.needs_embedder = bool(examples) or config.prior.kind == "embedding" or not task.has_one_answer

    async def measure(
        self, embedder: Embedder | None, model: LanguageModel | None, config: Config, progress: Progress
    ) -> Measured:
        labels, examples, others = self._labels, self._examples, self._others
        start = model and await first_layout(model.backend, config, labels, len(examples), self._task)
        embedded = embedder and await EmbeddedExamples.of(
            examples, labels, others, embedder, config, progress, task=self._task
        )
        finetuning = embedded.finetuning.seconds if embedded and embedded.finetuning else 0.0
        announce(finetuning, await self._seconds(model, config) if model else [])
        teacher = partial(answer_unsure, model, labels, others.answered, config, progress) if model else None
        corpus = await embedded.corpus(progress, teacher) if embedded else empty_corpus(len(labels))
        corpus, cases = await self._validated(corpus, embedder, config, progress)
        suspects = corpus.suspects(labels, self._task) if config.prior.kind == "embedding" else []
        measured = Measured(
            labels=labels,
            corpus=corpus,
            traces=[case.prior_trace() for case in cases or corpus.cases.values()],
            source="validation" if cases else "examples",
            left_out=self._left_out if cases else 0,
            notes=[*corpus.notes, *self._notes, *suspects],
            other_texts=replace(others, answered=corpus.answered),
            task=self._task,
        )
        return (
            await self._trace(measured, cases, model, *start, config, progress)
            if model and start
            else measured
        )

    async def _validated(
        self, corpus: Corpus, embedder: Embedder | None, config: Config, progress: Progress
    ) -> tuple[Corpus, list[Case]]:
        """With the validation rows. They are evidence, so only a loss beyond chance undoes self-training."""
        searched = searched_from([example.text for example in self._examples], config.text)
        queries = QueryMaker(self._task, embedder, corpus.prior, config, searched)
        cases = await held_out_cases(self._held_out, queries, corpus.index, progress)
        if not (cases and corpus.fallback):
            return corpus, cases
        plain = await held_out_cases(
            self._held_out, replace(queries, prior=corpus.fallback), corpus.index, progress
        )
        after, before = (
            np.array([np.argmax(c.query.prior) == c.label for c in each]) for each in (cases, plain)
        )
        figures = change_in_accuracy(len(cases), "validation rows", before.mean(), after.mean())
        if Changes.between(after, before).gains:
            notes = [f"Self-training did not help, and was undone. {figures}"]
            return replace(corpus, prior=corpus.fallback, pool=None, notes=notes), plain
        return replace(corpus, notes=[note.replace(UNCHECKED, figures) for note in corpus.notes]), cases

    def _confidence(self, case: Case) -> float:
        return float(self._task.evidence.by_prior(np.array([case.query.prior])).confidence[0])

    async def _seconds(self, model: LanguageModel, config: Config) -> list[float]:
        texts, most = [each.text for each in self._held_out or self._examples], config.fitting.traces
        counts = (
            [len(set(texts))]
            if self._held_out
            else [
                min(len(texts), n)
                for n in (round(MIN_SHARE * most) + 8 if self._task.has_one_answer else most, most)
            ]
        )
        asked = min(config.fitting.unlabelled_answers, len(self._others.unlabelled)) - len(
            self._others.answered
        )
        if max(counts) < MIN_TRACES > asked:
            return []
        texts = texts or list(self._others.unlabelled)
        neighbors = min(config.retrieval.neighbors, len(self._examples))
        return await language_model_seconds(
            model, config, texts, len(self._labels), neighbors, counts, max(asked, 0)
        )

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
            prompts = await write_prompts(
                model.backend, config, layout, labels, chosen, len(examples), self._task
            )
            return await Tracer.start(model, prompts, labels, config, progress, self._task)

        shots = await pick_shots(start, corpus, config, progress)
        own = list(corpus.cases_apart_from(shots).values())[: config.fitting.traces]
        # Where the examples can choose the layout, the validation rows stay fresh for the risk bound.
        pool, size = (
            own
            if len(own) >= MIN_TRACES or not validation
            else [case for case in validation if case.label >= 0],
            config.fitting.layout_texts,
        )
        # A layout shows on the texts that the prior is unsure of. Those that come first are traced anyway.
        sample = sorted(pool[: 3 * size // 2], key=self._confidence)[:size]
        tracer = await search_layout(partial(start, shots), layout, open_choices, sample, progress)
        # Shots and layout are chosen on the content-free texts, because other probe texts cost far more.
        texts = [example.text for example in (*self._held_out, *examples)]
        if (prompts := await with_probes(model.backend, tracer.passes.prompts, config, texts)).probes:
            tracer = await Tracer.start(model, prompts, labels, config, progress, self._task)
        # Validation rows are the user's evidence, and a rule of theirs needs all the traces that it can get.
        rules = config.abstention, config.gate, config.fast_lane
        # So does the threshold of a multi-label classifier.
        has_rule = not self._task.has_one_answer or any(
            rule.model_dump(exclude_defaults=True) for rule in rules
        )
        traces = await tracer.record(validation or own, progress, may_stop=not (validation or has_rule))
        return replace(measured, tracer=tracer, shots=[examples[shot] for shot in shots], traces=traces)


def _other_texts(
    dataset: Dataset, examples: Sequence[Example], config: Config, notes: list[str]
) -> OtherTexts:
    """No text with a label is self-trained on, least of all one that is measured. It adds to `notes`."""
    others, known = dataset.other_texts, {normalize(example.text) for example in examples}
    marked = [*others.out_of_scope, *(row.text for row in dataset.rows if fits_no_label(row.label))]
    strays = tuple(
        text for key, text in {normalize(text): text for text in marked}.items() if key not in known
    )
    if others.unlabelled and not dataset.task.has_one_answer:
        raise InputError(
            "A multi-label classifier cannot learn from unlabelled texts. Leave them out, and let "
            "`ucpof suggest` pick the ones to label."
        )
    if config.prior.kind != "embedding" and (others.unlabelled or strays):
        raise ConfigError(
            "Only the embedding prior can learn from unlabelled texts, or from texts that fit no label. "
            "Leave them out, or use --set prior.kind=embedding."
        )
    if strays:
        notes.append(f"Texts that are marked as fitting no label: {len(strays):,}.")
    labelled = [row.text for row in (*dataset.rows, *dataset.validation)] + [
        row.text for row in others.sampled
    ]
    unlabelled = draw(others.unlabelled, [*labelled, *strays], config.seed) if others.unlabelled else ()
    if others.unlabelled and len(unlabelled) < MIN_TEXTS:
        notes.append(
            f"Self-training needs {MIN_TEXTS} different unlabelled texts, and has {len(unlabelled)}."
        )
        unlabelled = ()
    answered = tuple(each for each in others.answered if each.text in unlabelled)
    return replace(others, unlabelled=unlabelled, answered=answered, out_of_scope=strays)
