"""Looks at many texts quickly, with the embedder and the head alone. Embeddings come from the cache."""

import asyncio
from collections.abc import Sequence

import numpy as np

from ucpof.data.measurements import HeadResult
from ucpof.data.prediction import Prediction
from ucpof.data.texts import Item
from ucpof.errors import InputError
from ucpof.labelling.suggestions import read_and_embed
from ucpof.model.embedder import Embedded, Embedder
from ucpof.model.queries import Query, QueryMaker
from ucpof.system.progress import Progress, in_chunks
from ucpof.training.fitted import Fitted
from ucpof.training.regression import unit


async def head_results(
    fitted: Fitted, texts: Sequence[str], embedder: Embedder, progress: Progress
) -> list[HeadResult]:
    if not fitted.task.has_one_answer:  # The cache has whole texts only, and this head also reads sentences.
        maker = QueryMaker.of(fitted.model, embedder)
        queries = await in_chunks("Embedding", list(map(Item, texts)), maker, progress, 256)
        return [query.alone() for query in queries]
    readings, vectors, leading = await read_and_embed(fitted, texts, embedder, progress)

    def result(at: int) -> HeadResult:
        embedded = Embedded(vectors[at].astype(np.float32), leading[at].astype(np.float32))
        return Query.of(Item(texts[at]), embedded, fitted.model.head, fitted.config, readings[at]).alone()

    return await asyncio.to_thread(list, map(result, range(len(texts))))


async def guess(
    fitted: Fitted, texts: Sequence[str], embedder: Embedder, progress: Progress
) -> list[Prediction]:
    results, scorer = await head_results(fitted, texts, embedder, progress), fitted.model.scorer
    return await asyncio.to_thread(list, (scorer.predict(each, None, fitted.rules) for each in results))


async def similar(
    fitted: Fitted, text: str, texts: Sequence[str], limit: int, embedder: Embedder, progress: Progress
) -> list[int]:
    """The positions of the nearest `texts`. All are centred first, as some embedders use a narrow cone."""
    if isinstance(limit, bool) or not isinstance(limit, int | np.integer) or limit < 1:
        raise InputError(f"limit must be a whole number of 1 or more, not {limit!r}.")
    _, vectors, _ = await read_and_embed(fitted, [text, *texts], embedder, progress)

    def nearest() -> list[int]:
        centred = unit(vectors.astype(np.float32) - vectors.mean(axis=0, dtype=np.float32))
        return [int(at) for at in np.argsort(-(centred[1:] @ centred[0]), kind="stable")[:limit]]

    return await asyncio.to_thread(nearest)
