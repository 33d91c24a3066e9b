"""All that is known of a text before the language model sees it: its embedding, prior and passages."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ucpof.config import Config
from ucpof.data.labels import Label
from ucpof.data.measurements import HeadResult, Trace
from ucpof.data.texts import MAX_TEXT_CHARACTERS, Item, normalize
from ucpof.model.embedder import Embedded, Embedder, Part
from ucpof.model.head import Head, hash_terms, uniform_head
from ucpof.model.model import Model
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.passages import (
    Passage,
    joined,
    most_relevant,
    most_telling,
    relevance,
    run_ons,
    searched_from,
    sentences,
    size,
)
from ucpof.scoring.arrays import Vectors
from ucpof.system.threads import run_in_worker
from ucpof.tasks import Task

# So many of the most relevant sentences are tried in halves. A half must be this much more relevant.
_SPLIT_SENTENCES, _SPLIT_PRICE = 4, 0.5


@dataclass(frozen=True)
class Query(HeadResult):
    """Of a long text, `passages` are the parts that matter, the most important first."""

    text: str
    choices: tuple[Label, ...]
    vector: Vectors
    shortlist: tuple[int, ...]
    passages: tuple[Passage, ...] = ()

    @classmethod
    def of(cls, item: Item, embedded: Embedded, head: Head, config: Config) -> "Query":
        vector, leading, truncated, parts, pooled = embedded
        terms = hash_terms(normalize(item.text))
        probabilities, similarity = head.assess(vector, leading, terms, embedded.part_features())
        labels = head.shortlist(probabilities, config.prior)
        passages = tuple(most_telling(*_columns(parts), head)) if pooled else ()
        truncated |= len(item.text) >= MAX_TEXT_CHARACTERS
        return cls(tuple(probabilities.tolist()), similarity, truncated, *item, vector, labels, passages)


@dataclass(frozen=True)
class QueryMaker:
    """A text that is far longer than the examples is classified by its most relevant sentences alone."""

    task: Task
    embedder: Embedder | None
    head: Head
    config: Config
    example_size: float | None = None

    @classmethod
    def of(cls, model: Model, embedder: Embedder | None) -> "QueryMaker":
        return cls(model.task, embedder, model.head, model.config, model.example_size)

    async def __call__(self, items: Sequence[Item]) -> list[Query]:
        found = await self.passages([item.text for item in items])
        read = [
            item._replace(text=joined(own)) if own else item for item, own in zip(items, found, strict=True)
        ]
        texts = [item.text for item in read]
        embedded = (
            await self.embedder.embed(texts, by_sentence=not self.task.has_one_answer)
            if self.embedder
            else [Embedded()] * len(texts)
        )

        def query(item: Item, part: Item, own: Embedded, passages: tuple[Passage, ...]) -> Query:
            made = Query.of(
                part, own, uniform_head(len(item.choices)) if item.choices else self.head, self.config
            )
            if not passages:
                return made
            truncated = len(item.text) > self.config.text.max_characters
            return replace(made, text=item.text, passages=passages, truncated=truncated)

        return await run_in_worker(lambda: list(map(query, items, read, embedded, found)))

    async def passages(self, texts: Sequence[str]) -> list[tuple[Passage, ...]]:
        """None for a text that is read as a whole."""
        found = [tuple[Passage, ...]()] * len(texts)
        searched = searched_from(self.example_size, self.config.text)
        long = [at for at, text in enumerate(texts) if size(text) > searched]
        if self.embedder and long:
            searches = (self._search(self.embedder, texts[at]) for at in long)
            for at, passages in zip(long, await asyncio.gather(*searches), strict=True):
                found[at] = passages
        return found

    async def _search(self, embedder: Embedder, text: str) -> tuple[Passage, ...]:
        if not (parts := await embedder.embed_parts(text, lambda cell, most: sentences(cell, most // 3))):
            return ()
        passages, vectors = _columns(parts)
        scores = await run_in_worker(partial(relevance, passages, vectors, self.head))
        if halves := [
            half for at in np.argsort(-scores)[:_SPLIT_SENTENCES] for half in run_ons(passages[at])
        ]:
            found = np.array([each.vector for each in await embedder.embed([half.text for half in halves])])
            both = relevance([*passages, *halves], np.vstack([vectors, found]), self.head)
            for half, score in zip(halves, both[len(passages) :] - _SPLIT_PRICE, strict=True):
                if score > scores[half.position]:
                    passages[half.position], scores[half.position] = half, score
        return tuple(most_relevant(passages, scores, several=not self.task.has_one_answer))


def _columns(parts: Sequence[Part]) -> tuple[list[Passage], Vectors]:
    return [part.passage for part in parts], np.array([part.vector for part in parts])


@dataclass(frozen=True)
class Case:
    """A labelled text, the index of its neighbors, and the positions there that it must not meet."""

    query: Query
    label: int
    index: ExampleIndex
    near_duplicates: frozenset[int] = frozenset()

    @property
    def item(self) -> Item:
        return Item(self.query.text, self.query.choices)

    def head_trace(self) -> Trace:
        return Trace(self.query.text, self.label, self.query.alone(), None)
