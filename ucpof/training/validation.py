"""Measures a classifier on validation rows."""

import logging
from collections.abc import Sequence

from ucpof.data.examples import Example
from ucpof.data.texts import Item
from ucpof.errors import InputError
from ucpof.inference.pipeline import Pipeline
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.queries import Case, Query, QueryMaker
from ucpof.system.progress import Progress, in_chunks
from ucpof.training.fitted import Fitted
from ucpof.training.sample import Measurable, Sample, as_examples
from ucpof.training.trace_set import TraceSet

logger = logging.getLogger(__name__)


async def held_out_cases(
    rows: Sequence[Example], make_queries: QueryMaker, index: ExampleIndex, progress: Progress
) -> list[Case]:
    async def embed(texts: Sequence[str]) -> list[Query]:
        return await make_queries(list(map(Item, texts)))

    texts = sorted(dict.fromkeys(row.text for row in rows), key=len)
    queries = dict(zip(texts, await in_chunks("Embedding", texts, embed, progress, 64), strict=True))
    return [Case(queries[row.text], row.label, index) for row in rows]


async def record(sample: Sample, fitted: Fitted, pipeline: Pipeline, progress: Progress) -> TraceSet:
    """New traces for a fitted classifier. Tuning fits no weight, so what has none is not scored."""
    model, rows = fitted.model, as_examples(sample.rows, fitted.labels)
    kept, left_out = Measurable.of(rows, fitted.seen, fitted.data.other_texts.sampled)
    advice = "To measure on its unlabelled texts, refit with them as the validation rows."
    advice = advice if fitted.data.other_texts.unlabelled else "Give texts that are not examples."
    if not kept:
        raise InputError(f"The classifier has learnt from all of these texts. {advice}")
    if left_out:
        logger.warning("Left out %d of %d rows, which it has learnt from. %s", left_out, len(rows), advice)
    cases = await held_out_cases(kept, QueryMaker.of(model, pipeline.embedder), pipeline.index, progress)
    traces = [case.head_trace() for case in cases]
    if llm := model.llm:
        from ucpof.llm.tracing import Tracer

        tracer = Tracer(await pipeline.passes(), llm.scorer, model.config, llm.needs_content_free)
        traces = await pipeline.limiter.in_chunks("Measuring", cases, tracer.trace, progress)
    fingerprints = fitted.prompts_fingerprint, fitted.examples_fingerprint
    threshold = model.student.threshold if model.student else None
    return TraceSet(
        "validation", *fingerprints, model.scorer, tuple(traces), left_out, sample.flaw, threshold
    )
