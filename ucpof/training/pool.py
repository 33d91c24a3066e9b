"""The unlabelled texts that a classifier self-trains on, and their embeddings."""

import asyncio
import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ucpof.data.texts import normalize, text_hash
from ucpof.model.embedder import Embedder
from ucpof.model.head import Head, hash_terms
from ucpof.reading.reader import Reader
from ucpof.scoring.arrays import Floats, Ints, Vectors
from ucpof.system.progress import Progress
from ucpof.training.data import TrainingData
from ucpof.training.regression import unit

# Together these bound the time, however many texts there are and however long.
MAX_TEXTS, MAX_CHARACTERS, MAX_TEXT_CHARACTERS = 5000, 400_000, 1000

MIN_TEXTS = 30

NEIGHBORS = 8


def as_stored(text: str) -> str:
    return text.strip()[:MAX_TEXT_CHARACTERS]


def draw(texts: Sequence[str], labelled: Collection[str], seed: int) -> tuple[str, ...]:
    """A random sample of the different texts that are not `labelled`, within the limits.

    One that needs no cut is left in its order, so that a refit learns what the fit did.
    """
    seen, sample, room = set(map(text_hash, labelled)), dict[int, str](), MAX_CHARACTERS
    for at in random.Random(seed).sample(range(len(texts)), len(texts)):
        start = as_stored(texts[at])
        if len(sample) == MAX_TEXTS or len(start) > room:
            break
        if seen.isdisjoint(keys := (text_hash(start), text_hash(texts[at]))):
            seen.update(keys)
            sample[at], room = start, room - len(start)
    return tuple(sample[at] for at in sorted(sample))


@dataclass(frozen=True, eq=False)
class Pool:
    """Unlabelled texts as one embedder sees them.

    `read` has each text as the reader gave it. The `neighbors` are the pretrained embedder's, which still
    knows what fine-tuning forgets.
    """

    texts: Sequence[str]
    read: Sequence[str]
    vectors: Vectors
    leading: Vectors
    neighbors: Ints

    @classmethod
    async def embed(
        cls, texts: Sequence[str], reader: Reader, embedder: Embedder, progress: Progress
    ) -> Self:
        read = await asyncio.to_thread(list, map(reader.read, texts))
        embedded = await embedder.embed_all(read, progress, leading=True)
        vectors, leading = (np.array([each[part] for each in embedded]) for part in (0, 1))
        return cls(texts, read, vectors, leading, await asyncio.to_thread(_nearest, vectors))

    @classmethod
    def saved_in(cls, data: TrainingData, reader: Reader) -> Self | None:
        """It blocks."""
        texts = data.other_texts.unlabelled
        arrays = data.unlabelled_vectors, data.unlabelled_leading, data.unlabelled_neighbors
        return cls(texts, list(map(reader.read, texts)), *arrays) if data.unlabelled_vectors.size else None

    def only(self, texts: Collection[str]) -> "Pool | None":
        """None where too few are left. It blocks."""
        wanted = set(texts)
        if len(rows := [at for at, text in enumerate(self.texts) if text in wanted]) < MIN_TEXTS:
            return None
        kept, read = ([column[at] for at in rows] for column in (self.texts, self.read))
        return Pool(kept, read, self.vectors[rows], self.leading[rows], _nearest(self.vectors[rows]))

    def every(self, step: int) -> "Pool":
        vectors = self.vectors[::step]
        return Pool(self.texts[::step], self.read[::step], vectors, self.leading[::step], _nearest(vectors))

    async def embedded_again(self, embedder: Embedder, progress: Progress) -> "Pool":
        """After fine-tuning."""
        embedded = await embedder.embed_all(self.read, progress)
        return replace(
            self, vectors=np.array([each.vector for each in embedded]), leading=self.leading[:, :0]
        )

    def mean_of_neighbors(self, values: Floats) -> Floats:
        """Over each text's own neighbors, and the texts that have it as one."""
        sums = np.zeros_like(values)
        for column in self.neighbors.T:
            sums += values[column]
            np.add.at(sums, column, values)
        return sums / (NEIGHBORS + np.bincount(self.neighbors.ravel(), minlength=len(values)))[:, None]

    def scores(self, head: Head) -> Floats:
        terms = (hash_terms(normalize(text) if head.terms.size else "") for text in self.read)
        return np.array(list(map(head.scores, self.vectors, self.leading, terms)))


def _nearest(vectors: Vectors) -> Ints:
    centred = unit(vectors - vectors.mean(0))
    distance = -centred @ centred.T
    np.fill_diagonal(distance, np.inf)
    return np.array([np.argpartition(row, NEIGHBORS)[:NEIGHBORS].copy() for row in distance])
