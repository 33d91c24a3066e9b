"""What the embedder alone makes of the examples: their index, the prior, and leak-free cases to measure."""

import asyncio
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import Example, listing
from ucpof.data.labels import LabelSpec
from ucpof.data.texts import Item, excerpt, normalize
from ucpof.features.embedding import Embedded, Embedding, TunedWeights
from ucpof.features.index import ExampleIndex
from ucpof.features.prior import Prior, hash_terms, uniform_prior
from ucpof.fitting.finetuning import FineTuning
from ucpof.fitting.prior import CrossFit, Training, best_features, cross_fit, split
from ucpof.fitting.tracing import Case
from ucpof.inference.passes import Query
from ucpof.scoring.arrays import Vectors
from ucpof.state.fitted import Fitted
from ucpof.system.progress import Progress

# A frozen embedder's prior gets its temperature from this many examples.
_SAMPLE = 2000
# Leading-token features double the memory of the vectors and the time of the prior.
MAX_FOR_LEADING_FEATURES = 20_000
# An example looks mislabelled where a prior that never saw it is this sure of another label.
_OTHER_LABEL, _OWN_LABEL = 0.7, 0.05


@dataclass(frozen=True, eq=False)
class Corpus:
    """`order` is a seeded shuffle of the examples' positions. `cases` are a sample of them, in that order."""

    examples: Sequence[Example]
    vectors: Vectors
    leading_features: Vectors
    prior: Prior
    index: ExampleIndex
    order: list[int] = field(default_factory=list)
    cases: dict[int, Case] = field(default_factory=dict)
    tuned: TunedWeights | None = None
    temperature: float = 1.0
    notes: Sequence[str] = ()

    def cases_apart_from(self, shots: Sequence[int]) -> dict[int, Case]:
        """Those that would not meet themselves in a prompt with these shots."""
        return {at: case for at, case in self.cases.items() if case.near_duplicates.isdisjoint(shots)}

    def suspects(self, labels: Sequence[LabelSpec]) -> list[str]:
        """A note on the examples that look mislabelled, the clearest first; no note if there are none."""
        found = []
        for case in self.cases.values():
            prior = np.array(case.query.prior)
            if prior.max() >= _OTHER_LABEL and prior[case.label] <= _OWN_LABEL:
                given, other = labels[case.label].label, labels[int(prior.argmax())].label
                line = f"{excerpt(case.query.text)}: {given!r}, but it reads like {other!r}"
                found.append((prior[case.label], line))
        heading = f"Of {len(self.cases):,} examples checked, these look mislabelled:"
        return [listing(heading, [line for _, line in sorted(found)])] if found else []


def empty_corpus(labels: int) -> Corpus:
    nothing = np.zeros((0, 0), np.float32)
    return Corpus((), nothing, nothing, uniform_prior(labels), ExampleIndex((), nothing))


@dataclass(frozen=True, eq=False)
class EmbeddedExamples:
    """The quick half of making a corpus, after which the time that the rest takes can be told."""

    examples: Sequence[Example]
    config: Config
    training: Training
    truncated: Sequence[bool]
    order: list[int]
    near_duplicates: Mapping[int, frozenset[int]]
    finetuning: FineTuning | None = None

    @classmethod
    async def of(
        cls,
        examples: Sequence[Example],
        labels: Sequence[LabelSpec],
        embedding: Embedding,
        config: Config,
        progress: Progress,
        before: Fitted | None = None,
    ) -> "EmbeddedExamples":
        """An edit passes the classifier from `before`, which keeps its vectors and its choice of features."""
        names = [
            (words, at) for at, spec in enumerate(labels) for words in (spec.name, spec.description) if words
        ]
        texts = [example.text for example in examples] + [words for words, _ in names]
        embedded = await _embed(texts, embedding, progress, before if before and before.examples else None)
        vectors, leading = (np.array([each[part] for each in embedded]) for part in (0, 1))
        truth = np.array([example.label for example in examples] + [at for _, at in names])
        terms = await asyncio.to_thread(lambda: [hash_terms(normalize(text)) for text in texts])
        training = Training(config.prior, len(examples), vectors, leading, terms, truth)

        order = random.Random(config.seed).sample(range(len(examples)), len(examples))
        copies = Counter(normalize(each.text) for each in examples)  # A text with two labels has no truth.
        sample = [at for at in order if copies[normalize(examples[at].text)] == 1]
        sample = [] if before and before.tuned else sample[: max(_SAMPLE, 2 * config.fitting.traces)]
        index = await asyncio.to_thread(ExampleIndex, examples, vectors[: len(examples)])
        near = dict(zip(sample, await index.near_duplicates(sample, progress) if sample else (), strict=True))
        finetuning = None
        if config.embedder.finetune and config.prior.kind == "embedding" and not before:
            finetuning = await FineTuning.plan(embedding, texts, training, near, config.seed)
        return cls(examples, config, training, [each.truncated for each in embedded], order, near, finetuning)

    async def corpus(self, progress: Progress) -> Corpus:
        """With a fine-tuned embedder, unless held-out examples speak against that."""
        tuned = await self.finetuning.run(progress) if self.finetuning else None
        if tuned and tuned.weights:
            corpus = await self._finish(tuned.training, tuned.cross_fit)
            temperature = tuned.cross_fit.temperature * tuned.cross_fit.final_factor
            return replace(corpus, tuned=tuned.weights, temperature=temperature, notes=[tuned.note])
        splits = split(self.training, self.near_duplicates)
        corpus = await self._finish(*await best_features(self.training, splits, progress))
        return replace(corpus, notes=[tuned.note] if tuned else [])

    async def edited_corpus(self, before: Fitted, progress: Progress) -> Corpus:
        """A tuned embedder knows its examples by heart, so it keeps the calibration from when it did not."""
        if before.tuned:
            calibration = CrossFit([], before.tuned_temperature, before.prior.similarity_quantiles)
            return await self._finish(self.training, calibration)
        if not before.examples:
            return await self.corpus(progress)
        splits = split(self.training, self.near_duplicates)
        return await self._finish(self.training, await cross_fit(self.training, splits, progress))

    async def _finish(self, training: Training, calibration: CrossFit) -> Corpus:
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
                    embedded = Embedded(
                        fold.training.vectors[at], fold.training.leading[at], self.truncated[at]
                    )
                    query = Query.of(Item(examples[at].text), embedded, fold.prior, self.config)
                    cases[at] = Case(query, examples[at].label, own, self.near_duplicates[at])
            prior, ordered = (
                calibration.final(training),
                {at: cases[at] for at in self.order if at in cases},
            )
            return Corpus(
                examples,
                training.vectors[:count],
                training.leading[:count],
                prior,
                index,
                self.order,
                ordered,
            )

        return await asyncio.to_thread(finish)


async def with_new_prior(edited: Fitted, before: Fitted, embedding: Embedding, progress: Progress) -> Fitted:
    """`edited` with the vectors and the prior that its labels, examples and other texts now make."""
    embedded = await EmbeddedExamples.of(
        edited.examples, edited.labels, embedding, edited.config, progress, before
    )
    corpus = await embedded.edited_corpus(before, progress)
    return replace(
        edited, vectors=corpus.vectors, leading_features=corpus.leading_features, prior=corpus.prior
    )


async def _embed(
    texts: Sequence[str], embedding: Embedding, progress: Progress, before: Fitted | None
) -> list[Embedded]:
    leading = before.leading_features.size > 0 if before else len(texts) <= MAX_FOR_LEADING_FEATURES
    known = zip(before.examples, before.vectors, before.leading_features, strict=True) if before else ()
    embedded = {example.text: Embedded(vector, features) for example, vector, features in known}
    new = [text for text in dict.fromkeys(texts) if text not in embedded]
    embedded |= zip(new, await embedding.embed_all(new, progress, leading=leading), strict=True)
    return [embedded[text] for text in texts]
