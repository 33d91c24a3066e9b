"""The student: a linear model on words and character n-grams, which answers what it is sure of.

Saved students hold for these very features.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.sparse import csr_array

from ucpof.data.measurements import StudentResult
from ucpof.data.texts import normalize
from ucpof.model.head import hash_terms
from ucpof.scoring.arrays import Floats, Ints, Vectors
from ucpof.scoring.decision import MIN_NO_LABEL

# It learns from this much of a text. Unless it answers alone, it leaves longer ones to the embedder.
MAX_CHARACTERS = 1000
# Words and pairs fall into the first half of the buckets, and character n-grams into the second.
BUCKETS = 2**21
_HALF, _LONGEST_GRAM = BUCKETS // 2, 4
_MIX, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(65 - BUCKETS.bit_length() + 1)


def buckets(texts: Sequence[str]) -> tuple[Ints, Ints]:
    """Each text's position beside each of the different buckets that its start has, sorted by both."""
    starts = [normalize(text[:MAX_CHARACTERS]) for text in texts]
    padded, terms = [f" {text.casefold()} " for text in starts], list(map(hash_terms, starts))
    first = np.arange(len(texts)) * BUCKETS
    codes = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), np.uint32).astype(np.uint64)
    owners, grams = first.repeat(list(map(len, padded))), codes * _MIX
    keys = [first.repeat(list(map(len, terms))) + np.concatenate(terms) % _HALF]
    for length in range(1, _LONGEST_GRAM):
        grams = (grams[:-1] + codes[length:]) * _MIX
        own = owners[length:] + _HALF + (grams >> _SHIFT).astype(np.int64)
        keys.append(own[owners[length:] == owners[:-length]])
    found = np.sort(np.concatenate(keys))
    found = found[np.append(True, found[1:] != found[:-1])]
    return found // BUCKETS, found & (BUCKETS - 1)


@dataclass(frozen=True, eq=False)
class Features:
    """`idf` has a value for each of the `known` buckets, and a last one for all others."""

    known: Ints
    idf: Vectors

    def __call__(self, texts: Sequence[str]) -> csr_array:
        """A row a text, and a column for each of `known`. Words and n-grams each have the length 1.

        What is unknown counts toward that, so that an unfamiliar text gets flat scores.
        """
        rows, own = buckets(texts)
        positions, parts = self._positions[own], 2 * rows + (own >= _HALF)
        values, is_known = self.idf[positions], positions >= 0
        values /= np.sqrt(np.bincount(parts, values * values)).astype(np.float32)[parts]
        starts = rows[is_known].searchsorted(np.arange(len(texts) + 1))
        return csr_array((values[is_known], positions[is_known], starts), (len(texts), len(self.known)))

    @cached_property
    def _positions(self) -> NDArray[np.int32]:
        positions = np.full(BUCKETS, -1, np.int32)
        positions[self.known] = np.arange(len(self.known))
        return positions


@dataclass(frozen=True)
class Curve:
    """For each percent of the texts that it may answer: the least `sureness`, and the accuracy lost."""

    thresholds: tuple[float, ...]
    losses: tuple[float, ...]
    percent: Annotated[int, Field(ge=0, le=100)] = 0


@dataclass(frozen=True, eq=False)
class Student:
    """`weights` has a row for each known feature, and the head's classes as its columns."""

    features: Features
    weights: Vectors
    bias: Vectors
    labels: int
    curve: Curve

    @property
    def threshold(self) -> float | None:
        """The least `sureness` at which it answers. None while it is turned off, and 0 if it is alone."""
        return self.curve.thresholds[self.curve.percent] if self.curve.percent else None

    def assess(self, texts: Sequence[str], hard: Sequence[bool]) -> list[StudentResult]:
        """A `hard` text is one that the embedder has to search. No result depends on the other texts."""
        return as_results(self.features(texts) @ self.weights + self.bias, self.labels, texts, hard)

    @cached_property
    def checksum(self) -> str:
        return hashlib.sha256(self.weights.tobytes() + self.bias.tobytes()).hexdigest()[:16]


def as_results(
    scores: Vectors | Floats, labels: int, texts: Sequence[str], hard: Sequence[bool]
) -> list[StudentResult]:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=np.float64)
    odds[:, labels:] = np.maximum(odds[:, labels:], MIN_NO_LABEL * odds.sum(axis=1, keepdims=True))
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    cut = [len(text) >= MAX_CHARACTERS for text in texts]
    # The best class has the odds 1. Its lead finds the sure texts better than its probability does.
    sureness = np.where(np.logical_or(hard, cut), 0, 1 - np.partition(odds, -2)[:, -2])
    return list(map(StudentResult, map(tuple, probabilities[:, :labels].tolist()), sureness.tolist(), cut))
