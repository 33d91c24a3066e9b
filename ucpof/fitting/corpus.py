"""What the embedder alone makes of the examples: their index, the prior, and leak-free cases to measure."""

import asyncio
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ucpof.config import Config
from ucpof.embedding import Embedding
from ucpof.examples import Example, ExampleIndex
from ucpof.fitting.prior import Training, cross_fit, uniform_prior
from ucpof.fitting.progress import Progress, in_chunks
from ucpof.fitting.tracing import Case
from ucpof.labels import LabelSpec
from ucpof.passes import Subject
from ucpof.scoring.arrays import Vectors
from ucpof.scoring.prior import Prior
from ucpof.scoring.terms import hash_terms
from ucpof.texts import tidy

# The prior's temperature is fitted on this many examples, and so many are checked for wrong labels.
_SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class Corpus:
    """`order` is a seeded shuffle of the examples' positions. `cases` are a sample of them, in that order."""

    examples: Sequence[Example]
    vectors: Vectors
    index: ExampleIndex
    prior: Prior
    order: list[int]
    cases: dict[int, Case]

    def cases_apart_from(self, shots: Sequence[int]) -> dict[int, Case]:
        """Those that would not meet themselves in a prompt with these shots."""
        return {position: case for position, case in self.cases.items() if case.twins.isdisjoint(shots)}


def empty_corpus(labels: int) -> Corpus:
    nothing = np.zeros((0, 0), np.float32)
    return Corpus((), nothing, ExampleIndex((), nothing), uniform_prior(labels), [], {})


async def build_corpus(
    examples: Sequence[Example],
    labels: Sequence[LabelSpec],
    embedding: Embedding | None,
    config: Config,
    progress: Progress,
    known: Mapping[str, Vectors] | None = None,
) -> Corpus:
    """`known` has vectors that need not be computed again."""
    if embedding is None:
        return empty_corpus(len(labels))

    async def embed(texts: Sequence[str]) -> list[tuple[Vectors, bool]]:
        return list(zip(*await embedding.embed(texts), strict=True))

    names = [
        (words, at) for at, spec in enumerate(labels) for words in (spec.name, spec.description) if words
    ]
    texts = [example.text for example in examples] + [words for words, _ in names]
    embedded = {text: (vector, False) for text, vector in (known or {}).items()}
    new = [text for text in dict.fromkeys(texts) if text not in embedded]
    embedded |= zip(new, await in_chunks("Embedding", new, embed, progress, 128), strict=True)
    all_vectors = np.array([embedded[text][0] for text in texts])
    vectors = all_vectors[: len(examples)]

    def study() -> Corpus:
        index = ExampleIndex(examples, vectors)
        order = random.Random(config.seed).sample(range(len(examples)), len(examples))
        copies = Counter(tidy(example.text) for example in examples)  # A text with two labels has no truth.
        sample = [at for at in order if copies[tidy(examples[at].text)] == 1]
        sample = sample[: max(_SAMPLE, 2 * config.fitting.traces)]
        twins = {at: index.twins(examples[at].text, vectors[at]) | {at} for at in sample}
        truth = np.array([example.label for example in examples] + [at for _, at in names])
        terms = [hash_terms(tidy(text)) for text in texts]
        training = Training(config.prior, len(examples), all_vectors, terms, truth)
        prior, without = cross_fit(training, sample, list(twins.values()))
        cases = {}
        for at, own_prior in without.items():
            text, label = examples[at].text, examples[at].label
            cases[at] = Case(Subject.of(text, *embedded[text], own_prior, config), label, twins[at])
        return Corpus(examples, vectors, index, prior, order, cases)

    progress("Prior", 0, 1)
    corpus = await asyncio.to_thread(study)
    progress("Prior", 1, 1)
    return corpus
