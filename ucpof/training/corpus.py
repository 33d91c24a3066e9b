"""What the embedder alone makes of the examples: their index, the prior, and leak-free cases to measure."""

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import Example, listing
from ucpof.data.labels import LabelSpec, as_label
from ucpof.data.texts import Item, excerpt, normalize
from ucpof.llm.tracing import Case
from ucpof.model.embedder import Embedded, Embedder, FineTunedWeights
from ucpof.model.head import Head, hash_terms, uniform_head
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.queries import Query
from ucpof.scoring.arrays import Vectors
from ucpof.system.progress import Progress
from ucpof.tasks import MULTI_LABEL, SINGLE_LABEL, Task
from ucpof.training.fine_tuning import FineTuning
from ucpof.training.fitted import Fitted, LlmAnswer, OtherTexts
from ucpof.training.head import (
    MIN_CASES,
    CrossFit,
    Training,
    best_features,
    cross_fit,
    has_few_examples,
    split,
)
from ucpof.training.multi_label_head import MultiLabelTraining
from ucpof.training.self_training import Answers, Pool, check, self_train

# A frozen embedder's prior gets its temperature from this many examples.
_SAMPLE = 2000
# Leading-token features double the memory of the vectors and the time of the prior.
MAX_FOR_LEADING_FEATURES = 20_000
# An example looks mislabelled where a prior that never saw it is this sure of another label.
_OTHER_LABEL, _OWN_LABEL = 0.7, 0.05

# Given the texts' prior, a language model answers some of them.
Teacher = Callable[[Pool, Head], Awaitable[tuple[LlmAnswer, ...]]]


@dataclass(frozen=True, eq=False)
class Corpus:
    """`order` is a seeded shuffle of the examples' positions. `cases` are a sample of them, in that order.

    Where no example could check self-training, `fallback` is the prior from before it.
    """

    examples: Sequence[Example]
    vectors: Vectors
    leading_features: Vectors
    prior: Head
    index: ExampleIndex
    order: list[int] = field(default_factory=list)
    cases: dict[int, Case] = field(default_factory=dict)
    tuned: FineTunedWeights | None = None
    temperature: float = 1.0
    offset: float = 0.0
    notes: Sequence[str] = ()
    pool: Pool | None = None
    answered: tuple[LlmAnswer, ...] = ()
    fallback: Head | None = None

    @property
    def arrays(self) -> dict[str, Any]:
        """The fields of `Fitted` that hold vectors, and the prior."""
        nothing = np.zeros((0, 0), np.float32)
        pool = self.pool or Pool((), nothing, nothing, np.zeros((0, 0), np.int64))
        may_need_leading = (
            not self.pool or self.leading_features.size or _are_few(self.examples, self.prior, SINGLE_LABEL)
        )
        return {
            "vectors": self.vectors,
            "leading_features": self.leading_features,
            "prior": self.prior,
            "unlabelled_vectors": pool.vectors,
            "unlabelled_leading": pool.leading if may_need_leading else pool.leading[:, :0],
            "unlabelled_neighbors": pool.neighbors,
        }

    def cases_apart_from(self, shots: Sequence[int]) -> dict[int, Case]:
        """Those that would not meet themselves in a prompt with these shots."""
        return {at: case for at, case in self.cases.items() if case.near_duplicates.isdisjoint(shots)}

    def suspects(self, labels: Sequence[LabelSpec], task: Task) -> list[str]:
        """A note on the examples that look mislabelled, the clearest first; no note if there are none."""
        found, known = [], [spec.label for spec in labels]
        for case in self.cases.values():
            decision = task.evidence.by_prior(np.array([case.query.prior]))
            own = decision.probability_of(task.evidence.truth([case.label]))[0]
            if decision.confidence[0] >= _OTHER_LABEL and own <= _OWN_LABEL:
                given, other = (
                    as_label(task.target(known, int(at))) for at in (case.label, decision.answers[0])
                )
                found.append((own, f"{excerpt(case.query.text)}: {given!r}, but it reads like {other!r}"))
        heading = f"Of {len(self.cases):,} examples checked, these look mislabelled:"
        return [listing(heading, [line for _, line in sorted(found)])] if found else []


def empty_corpus(labels: int) -> Corpus:
    nothing = np.zeros((0, 0), np.float32)
    return Corpus((), nothing, nothing, uniform_head(labels), ExampleIndex((), nothing))


@dataclass(frozen=True, eq=False)
class EmbeddedExamples:
    """The quick half of making a corpus, after which the time that the rest takes can be told."""

    examples: Sequence[Example]
    config: Config
    training: Training
    truncated: Sequence[bool]
    order: list[int]
    near_duplicates: Mapping[int, frozenset[int]]
    pool: Pool | None
    answers: Answers
    finetuning: FineTuning | None = None

    @classmethod
    async def of(
        cls,
        examples: Sequence[Example],
        labels: Sequence[LabelSpec],
        others: OtherTexts,
        embedder: Embedder,
        config: Config,
        progress: Progress,
        before: Fitted | None = None,
        task: Task = SINGLE_LABEL,
    ) -> "EmbeddedExamples":
        """An edit passes the classifier from `before`, which keeps its vectors and its choice of features."""
        names = [
            (words, at) for at, spec in enumerate(labels) for words in (spec.name, spec.description) if words
        ]
        texts = [example.text for example in examples] + [words for words, _ in names]
        strays = others.out_of_scope if config.prior.kind == "embedding" else ()
        texts += strays
        embedded = await _embed(
            texts, embedder, progress, before if before and _has_chosen(before) else None, task
        )
        vectors, leading = (np.array([each[part] for each in embedded]) for part in (0, 1))
        codes = [example.label for example in examples]
        first = [min(task.positions(code), default=0) for code in codes]
        truth = np.array(first + [at for _, at in names] + [len(labels)] * len(strays))
        terms = await asyncio.to_thread(lambda: [hash_terms(normalize(text)) for text in texts])
        training = Training(
            config.prior,
            len(examples),
            vectors,
            leading,
            terms,
            truth,
            len(strays),
            config.fast_lane.takes_all,
            {row: each for row, each in enumerate(embedded) if each.parts},
        )
        if task == MULTI_LABEL:
            training = MultiLabelTraining.of(training, codes, len(labels))
        pool = Pool.saved_in(before) if before else None
        if others.unlabelled and not before:
            pool = await Pool.embed(others.unlabelled, embedder, progress)
        if has_few_examples(training.counts) or (pool and not pool.leading.size):
            training = replace(training, leading=leading[:, :0])
        answers = Answers(others.answered, [spec.label for spec in labels])

        order = random.Random(config.seed).sample(range(len(examples)), len(examples))
        copies = Counter(normalize(each.text) for each in examples)  # A text with two labels has no truth.
        sample = [at for at in order if copies[normalize(examples[at].text)] == 1]
        sample = [] if before and before.tuned else sample[: max(_SAMPLE, 2 * config.fitting.traces)]
        index = await asyncio.to_thread(ExampleIndex, examples, vectors[: len(examples)])
        near = dict(zip(sample, await index.near_duplicates(sample, progress) if sample else (), strict=True))
        finetuning = None
        if config.embedder.finetune and config.prior.kind == "embedding" and not before:
            finetuning = await FineTuning.plan(embedder, texts, training, near, config.seed)
        return cls(
            examples,
            config,
            training,
            [each.truncated for each in embedded],
            order,
            near,
            pool,
            answers,
            finetuning,
        )

    async def corpus(self, progress: Progress, teacher: Teacher | None = None) -> Corpus:
        """With a fine-tuned embedder and self-trained, unless held-out examples speak against either."""
        tuned = await self.finetuning.run(progress, self.pool) if self.finetuning else None
        if tuned and tuned.weights:
            corpus = await self._learn(tuned.training, tuned.cross_fit, tuned.pools, progress, teacher)
            return replace(corpus, tuned=tuned.weights, notes=[tuned.note, *corpus.notes])
        training, folds = await best_features(
            self.training, split(self.training, self.near_duplicates), progress
        )
        corpus = await self._learn(training, folds, (), progress, teacher)
        return replace(corpus, notes=[tuned.note, *corpus.notes]) if tuned else corpus

    async def edited_corpus(self, before: Fitted, progress: Progress) -> Corpus:
        """A tuned embedder knows its examples by heart, so it keeps the calibration from when it did not."""
        if before.tuned:
            calibration = CrossFit(
                [], before.tuned_temperature, before.prior.similarity_quantiles, offset=before.tuned_offset
            )
            prior = await asyncio.to_thread(self._prior, self.training, self.pool, self.answers)
            return replace(await self._finish(self.training, calibration, prior), pool=self.pool)
        if not _has_chosen(before):
            return await self.corpus(progress)
        folds = await cross_fit(self.training, split(self.training, self.near_duplicates), progress)
        return await self._learn(self.training, folds, (), progress, None)

    async def _learn(
        self,
        training: Training,
        plain: CrossFit,
        tuned_pools: Sequence[Pool],
        progress: Progress,
        teacher: Teacher | None,
    ) -> Corpus:
        """Self-trains, if there are unlabelled texts. With a frozen embedder, all folds see them alike."""
        prior = await asyncio.to_thread(training.fit)
        if not self.pool:
            return await self._finish(training, plain, prior)
        *pools, pool = tuned_pools or [self.pool] * (len(plain.folds) + 1)
        answers = self.answers
        trained = await asyncio.to_thread(self_train, prior, training, None, pool, answers)
        if teacher:
            answers = replace(answers, answered=await teacher(pool, trained))
            trained = await asyncio.to_thread(self_train, prior, training, None, pool, answers)
        folds, figures = await check(plain, pools, answers, progress)
        what = f"{len(pool.texts):,} unlabelled texts"
        what += f", of which the language model answered {len(answers.answered):,}" * bool(answers.answered)
        if folds is None:
            # An edit can check it again only with a frozen embedder.
            corpus = replace(await self._finish(training, plain, prior), pool=None if tuned_pools else pool)
            note = f"Self-training did not help, and was undone: {what}. {figures}"
        else:
            fallback = plain.final(prior) if len(plain.truth) < MIN_CASES else None
            corpus = replace(await self._finish(training, folds, trained), pool=pool, fallback=fallback)
            note = f"Self-trained on {what}. {figures}"
        return replace(corpus, answered=tuple(answers.answered), notes=[note])

    @staticmethod
    def _prior(training: Training, pool: Pool | None, answers: Answers) -> Head:
        return self_train(training.fit(), training, None, pool, answers) if pool else training.fit()

    async def _finish(self, training: Training, calibration: CrossFit, prior: Head) -> Corpus:
        examples, count = self.examples, len(self.examples)

        def finish() -> Corpus:
            index, cases = ExampleIndex(examples, training.vectors[:count]), {}
            for fold in calibration.applied():
                # A fold of fine-tuning has its own embedder, and so its own neighbors.
                own = (
                    index
                    if fold.training is training
                    else ExampleIndex(examples, fold.training.vectors[:count])
                )
                for at in fold.held_out:
                    embedded = fold.training.with_parts.get(at) or Embedded(
                        fold.training.vectors[at], fold.training.leading[at], self.truncated[at]
                    )
                    query = Query.of(Item(examples[at].text), embedded, fold.prior, self.config)
                    cases[at] = Case(query, examples[at].label, own, self.near_duplicates[at])
            return Corpus(
                examples,
                training.vectors[:count],
                training.leading[:count],
                calibration.final(prior),
                index,
                self.order,
                {at: cases[at] for at in self.order if at in cases},
                temperature=calibration.temperature * calibration.final_factor,
                offset=calibration.offset,
            )

        return await asyncio.to_thread(finish)


async def with_new_prior(edited: Fitted, before: Fitted, embedder: Embedder, progress: Progress) -> Fitted:
    """`edited` with the vectors and the prior that its labels, examples and other texts now make."""
    embedded = await EmbeddedExamples.of(
        edited.examples,
        edited.labels,
        edited.other_texts,
        embedder,
        edited.config,
        progress,
        before,
        before.task,
    )
    return replace(edited, **(await embedded.edited_corpus(before, progress)).arrays)


def _has_chosen(fitted: Fitted) -> bool:
    """Whether it had the examples to choose its features."""
    return bool(fitted.tuned) or not _are_few(fitted.examples, fitted.prior, fitted.task)


def _are_few(examples: Sequence[Example], prior: Head, task: Task) -> bool:
    return has_few_examples(task.counts(examples, len(prior.counts)))


async def _embed(
    texts: Sequence[str], embedder: Embedder, progress: Progress, before: Fitted | None, task: Task
) -> list[Embedded]:
    leading = before.leading_features.size > 0 if before else len(texts) <= MAX_FOR_LEADING_FEATURES
    known = zip(before.examples, before.vectors, before.leading_features, strict=True) if before else ()
    embedded = {example.text: Embedded(vector, features) for example, vector, features in known}
    new = [text for text in dict.fromkeys(texts) if text not in embedded]
    embedded |= zip(
        new,
        await embedder.embed_all(new, progress, leading=leading, by_sentence=not task.has_one_answer),
        strict=True,
    )
    return [embedded[text] for text in texts]
