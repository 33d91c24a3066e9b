"""What the embedder alone makes of the examples: their index, the prior, and leak-free cases to measure."""

import asyncio
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec
from ucpof.data.measurements import Trace
from ucpof.data.texts import Item, normalize
from ucpof.features.embedding import NO_VECTOR, Embedded, Embedding
from ucpof.features.index import ExampleIndex
from ucpof.features.prior import Prior, hash_terms, uniform_prior
from ucpof.fitting.policy import unfitted_policy
from ucpof.fitting.prior import Training, better_fit, cross_fit
from ucpof.fitting.tracing import Case, Tracer
from ucpof.inference.passes import Query
from ucpof.scoring.arrays import Vectors
from ucpof.state.fingerprints import examples_fingerprint, prompts_fingerprint
from ucpof.state.fitted import Fitted
from ucpof.state.trace_set import Source, TraceSet
from ucpof.system.progress import Progress, in_chunks

# The prior's temperature is fitted on this many examples, and so many are checked for wrong labels.
_SAMPLE = 2000
# Leading-token features double the memory of the vectors and the time of the prior.
MAX_FOR_LEADING_FEATURES = 20_000


@dataclass(frozen=True, eq=False)
class Corpus:
    """`order` is a seeded shuffle of the examples' positions. `cases` are a sample of them, in that order."""

    examples: Sequence[Example]
    vectors: Vectors
    leading_features: Vectors
    index: ExampleIndex
    prior: Prior
    order: list[int]
    cases: dict[int, Case]

    def cases_apart_from(self, shots: Sequence[int]) -> dict[int, Case]:
        """Those that would not meet themselves in a prompt with these shots."""
        return {at: case for at, case in self.cases.items() if case.near_duplicates.isdisjoint(shots)}


def empty_corpus(labels: int) -> Corpus:
    nothing = np.zeros((0, 0), np.float32)
    return Corpus((), nothing, nothing, ExampleIndex((), nothing), uniform_prior(labels), [], {})


async def build_corpus(
    examples: Sequence[Example],
    labels: Sequence[LabelSpec],
    embedding: Embedding | None,
    config: Config,
    progress: Progress,
    before: Fitted | None = None,
) -> Corpus:
    """An edit passes the classifier from `before`, which keeps its vectors and its choice of features."""
    if embedding is None:
        return empty_corpus(len(labels))

    chosen = before if before and before.examples else None
    opens = chosen.leading_features.size > 0 if chosen else len(examples) <= MAX_FOR_LEADING_FEATURES

    async def embed(texts: Sequence[str]) -> list[Embedded]:
        return [each if opens else each._replace(leading=NO_VECTOR) for each in await embedding.embed(texts)]

    names = [
        (words, at) for at, spec in enumerate(labels) for words in (spec.name, spec.description) if words
    ]
    texts = [example.text for example in examples] + [words for words, _ in names]
    known = zip(chosen.examples, chosen.vectors, chosen.leading_features, strict=True) if chosen else ()
    embedded = {example.text: Embedded(vector, leading) for example, vector, leading in known}
    new = [text for text in dict.fromkeys(texts) if text not in embedded]
    embedded |= zip(new, await in_chunks("Embedding", new, embed, progress, 128), strict=True)
    all_vectors = np.array([embedded[text].vector for text in texts])
    all_leading = np.array([embedded[text].leading for text in texts])
    vectors = all_vectors[: len(examples)]

    index = await asyncio.to_thread(ExampleIndex, examples, vectors)
    order = random.Random(config.seed).sample(range(len(examples)), len(examples))
    copies = Counter(normalize(example.text) for example in examples)  # A text with two labels has no truth.
    sample = [at for at in order if copies[normalize(examples[at].text)] == 1]
    sample = sample[: max(_SAMPLE, 2 * config.fitting.traces)]
    near_duplicates = dict(zip(sample, await index.near_duplicates(sample, progress), strict=True))

    def study() -> Corpus:
        truth = np.array([example.label for example in examples] + [at for _, at in names])
        terms = [hash_terms(normalize(text)) for text in texts]
        training = Training(config.prior, len(examples), all_vectors, all_leading, terms, truth)
        prior, without = (cross_fit if chosen else better_fit)(
            training, sample, list(near_duplicates.values())
        )
        cases = {}
        for at, own_prior in without.items():
            text, label = examples[at].text, examples[at].label
            cases[at] = Case(
                Query.of(Item(text), embedded[text], own_prior, config), label, near_duplicates[at]
            )
        leading_features = all_leading[: len(examples), : prior.leading_weights.shape[1]].copy()
        return Corpus(examples, vectors, leading_features, index, prior, order, cases)

    progress("Prior", 0, 1)
    corpus = await asyncio.to_thread(study)
    progress("Prior", 1, 1)
    return corpus


def unfitted(
    tracer: Tracer, corpus: Corpus, shots: Sequence[Example], traces: Sequence[Trace], source: Source
) -> Fitted:
    """What was measured, as a classifier that still has the weights from before fitting."""
    config, passes = tracer.config, tracer.passes
    trace_set = TraceSet(
        source=source,
        prompts=prompts_fingerprint(config, passes.labels, passes.prompts, passes.backend.info.top_k),
        examples=examples_fingerprint(config, corpus.examples, corpus.leading_features),
        scorer=tracer.scorer,
        traces=tuple(traces),
    )
    return Fitted(
        config=config,
        model=passes.backend.info,
        labels=tuple(passes.labels),
        declared=(),
        shots=tuple(shots),
        prompts=passes.prompts,
        policy=unfitted_policy(config, bool(passes.prompts.neighbors)),
        summary="",
        scorer=tracer.scorer,
        examples=tuple(corpus.examples),
        vectors=corpus.vectors,
        leading_features=corpus.leading_features,
        prior=corpus.prior,
        trace_set=trace_set,
    )
