"""All that is known of a text before the language model sees it: its embedding, prior and passages."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from ucpof.config import Config
from ucpof.data.labels import Label
from ucpof.data.measurements import NOT_EMBEDDED, HeadResult, Trace
from ucpof.data.text_form import split_columns
from ucpof.data.texts import MAX_TEXT_CHARACTERS, Item, normalize
from ucpof.model.embedder import NO_VECTOR, Embedded, Embedder, Part
from ucpof.model.head import Head, hash_terms, uniform_head
from ucpof.model.model import Model
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.passages import (
    Passage,
    joined,
    lines,
    most_relevant,
    most_telling,
    on_topic,
    relevance,
    run_ons,
    searched_from,
    sentences,
    size,
)
from ucpof.model.student import Student
from ucpof.reading.reader import Reader
from ucpof.scoring.arrays import Vectors
from ucpof.system.threads import run_in_worker
from ucpof.tasks import Task

# So many of the most relevant sentences are tried in halves. A half must be this much more relevant.
_SPLIT_SENTENCES, _SPLIT_PRICE = 4, 0.5
# A longer text is hardly short once it has been read, and reading it twice would take time.
_MAX_FOR_STUDENT = 20_000


class Reading(NamedTuple):
    """A `text` as the embedder and the head get it. If it was searched, that is its `passages` alone."""

    text: str
    passages: tuple[Passage, ...] = ()
    truncated: bool = False
    unreadable: bool = False


@dataclass(frozen=True)
class Query(HeadResult):
    """`text` is as it was given. Of a long one, `passages` are the parts that matter, the best first."""

    text: str
    choices: tuple[Label, ...]
    vector: Vectors
    shortlist: tuple[int, ...]
    passages: tuple[Passage, ...] = ()

    @classmethod
    def of(
        cls, item: Item, embedded: Embedded, head: Head, config: Config, reading: Reading | None = None
    ) -> "Query":
        """`reading` is what was embedded, if not the item's very text."""
        (vector, leading, truncated, parts, pooled), read = embedded, reading or Reading(item.text)
        terms = hash_terms(normalize(read.text))
        probabilities, similarity = head.assess(vector, leading, terms, embedded.part_features())
        labels = head.shortlist(probabilities, config.prior)
        passages = read.passages or (tuple(most_telling(*_columns(parts), head)) if pooled else ())
        truncated = (read.truncated if read.passages else truncated) or len(item.text) >= MAX_TEXT_CHARACTERS
        prior = tuple(probabilities.tolist())
        return cls(prior, similarity, truncated, *item, vector, labels, passages, unreadable=read.unreadable)


@dataclass(frozen=True)
class QueryMaker:
    """A text that is far longer than the examples is classified by its most relevant sentences alone.

    One that has several lines, where the examples have one, loses those that are off their topic.
    """

    task: Task
    embedder: Embedder | None
    head: Head
    config: Config
    example_size: float | None = None
    reader: Reader = field(default_factory=Reader)
    student: Student | None = None

    @classmethod
    def of(cls, model: Model, embedder: Embedder | None) -> "QueryMaker":
        parts = model.head, model.config, model.example_size, model.reader, model.student
        return cls(model.task, embedder, *parts)

    async def __call__(self, items: Sequence[Item]) -> list[Query]:
        readings = await self.read([item.text for item in items])
        texts = [each.text for each in readings]
        embedded = (
            await self.embedder.embed(texts, by_sentence=not self.task.has_one_answer)
            if self.embedder
            else [Embedded()] * len(texts)
        )

        def query(item: Item, own: Embedded, reading: Reading) -> Query:
            head = uniform_head(len(item.choices)) if item.choices else self.head
            return Query.of(item, own, head, self.config, reading)

        queries = await run_in_worker(lambda: list(map(query, items, embedded, readings)))
        if not (self.student and items):
            return queries
        found = await run_in_worker(partial(self.by_student, items))
        return [replace(query, student=own.student) for query, own in zip(queries, found, strict=True)]

    def by_student(self, items: Sequence[Item]) -> list[Query]:
        """With no embedding, whether or not the student is sure of them. It blocks."""
        read = [self.whole(item.text) for item in items]
        pairs = zip(items, read, strict=True)
        hard = [len(item.text) > _MAX_FOR_STUDENT or self.searches(each.text) for item, each in pairs]
        found = cast("Student", self.student).assess([each.text for each in read], hard)
        return [
            Query(
                own.prior,
                NOT_EMBEDDED,
                own.truncated,
                *item,
                NO_VECTOR,
                (),
                unreadable=whole.unreadable,
                student=own,
            )
            for item, whole, own in zip(items, read, found, strict=True)
        ]

    def without_embedding(self, items: Sequence[Item]) -> list[Query | None]:
        """The student's, for the texts that it is sure of. It blocks."""
        if not self.student or (threshold := self.student.threshold) is None:
            return [None] * len(items)
        short = [at for at, item in enumerate(items) if not threshold or len(item.text) <= _MAX_FOR_STUDENT]
        found = zip(short, self.by_student([items[at] for at in short]) if short else (), strict=True)
        sure = {at: each for at, each in found if each.student and each.student.sureness >= threshold}
        return list(map(sure.get, range(len(items))))

    async def read(self, texts: Sequence[str]) -> list[Reading]:
        readings = await run_in_worker(lambda: list(map(self.whole, texts)))
        long = [at for at, each in enumerate(readings) if self.searches(each.text)]
        for at, each in zip(
            long, await asyncio.gather(*(self.cut(readings[at]) for at in long)), strict=True
        ):
            readings[at] = each
        return readings

    def whole(self, text: str) -> Reading:
        """The part of reading that needs no model. It blocks."""
        words = self.reader.words(text)
        return Reading(self.reader.spelt(words), unreadable=self.reader.cannot_read(words))

    def searches(self, text: str) -> bool:
        """Whether a text that was read `whole` is then `cut`."""
        limit = searched_from(self.example_size, self.config.text)
        if not self.embedder or limit == math.inf:
            return False
        cells = split_columns(text, len(self.config.text.columns))
        return size(text) > limit or (self.reader.one_line and any(len(lines(cell)) > 1 for cell in cells))

    async def cut(self, whole: Reading) -> Reading:
        text, embedder = whole.text, cast("Embedder", self.embedder)
        if size(text) > searched_from(self.example_size, self.config.text):
            passages = await self._search(embedder, text)
        else:
            own, vectors = _columns(await embedder.embed_parts(text, lambda cell, _: lines(cell)))
            kept = on_topic(own, await run_in_worker(partial(relevance, own, vectors, self.head)))
            passages = tuple(kept) if len(kept) < len(own) else ()
        truncated = len(text) > self.config.text.max_characters
        return Reading(joined(passages), passages, truncated, whole.unreadable) if passages else whole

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
