"""Puts what was measured together as a classifier, which still has the weights that hold before fitting."""

from collections.abc import Sequence

from ucpof.data.examples import Example
from ucpof.data.measurements import Trace
from ucpof.fitting.corpus import Corpus
from ucpof.fitting.policy import unfitted_policy
from ucpof.fitting.tracing import Tracer
from ucpof.state.fitted import Fitted
from ucpof.state.trace_set import Source, TraceSet, examples_fingerprint, prompts_fingerprint


def unfitted(
    tracer: Tracer, corpus: Corpus, shots: Sequence[Example], traces: Sequence[Trace], source: Source
) -> Fitted:
    config, passes = tracer.config, tracer.passes
    recording = TraceSet(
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
