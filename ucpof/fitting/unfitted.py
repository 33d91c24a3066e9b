"""Puts what was measured together as a classifier, which still has the weights that hold before fitting."""

from collections.abc import Sequence

from ucpof.examples import Example
from ucpof.fitted import Fitted
from ucpof.fitting.corpus import Corpus
from ucpof.fitting.policy import unfitted_policy
from ucpof.fitting.tracing import Tracer
from ucpof.measurements import Trace
from ucpof.recording import Recording, Source, examples_fingerprint, prompts_fingerprint


def unfitted(
    tracer: Tracer, corpus: Corpus, shots: Sequence[Example], traces: Sequence[Trace], source: Source
) -> Fitted:
    config, passes = tracer.config, tracer.passes
    recording = Recording(
        source=source,
        prompts=prompts_fingerprint(config, passes.labels, passes.prompts, passes.backend.info.top_k),
        examples=examples_fingerprint(config, corpus.examples, corpus.openings),
        judge=tracer.judge,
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
        judge=tracer.judge,
        examples=tuple(corpus.examples),
        vectors=corpus.vectors,
        openings=corpus.openings,
        prior=corpus.prior,
        recording=recording,
    )
