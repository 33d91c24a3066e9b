"""What each task's way of fitting offers to `fit`, and how it hands over what it measured."""

from collections.abc import Sequence
from typing import Protocol

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.measurements import Trace
from ucpof.features.embedding import Embedding
from ucpof.fitting.corpus import Corpus
from ucpof.fitting.policy import unfitted_policy
from ucpof.fitting.tracing import Tracer
from ucpof.inference.models import LanguageModel
from ucpof.state.fingerprints import examples_fingerprint, prompts_fingerprint
from ucpof.state.fitted import Fitted
from ucpof.state.trace_set import Source, TraceSet
from ucpof.system.progress import Progress


class Recipe(Protocol):
    """Making one checks the dataset and the settings, so that no model is opened for bad input."""

    notes: list[str]
    needs_embedder: bool

    async def measure(
        self, embedding: Embedding | None, model: LanguageModel, config: Config, progress: Progress
    ) -> Fitted:
        """All the steps that need a model. `config` has the models' versions pinned."""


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
