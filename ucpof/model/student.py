"""The student: a linear model on words and character n-grams, which answers what it is sure of.

Saved students hold for these very features.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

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


def buckets(text: str) -> Ints:
    """The different ones that the text's start has, sorted."""
    text = normalize(text[:MAX_CHARACTERS])
    codes = np.frombuffer(f" {text.casefold()} ".encode("utf-32-le", "replace"), np.uint32).astype(np.uint64)
    grams = [codes * _MIX]
    for length in range(1, _LONGEST_GRAM):
        grams.append((grams[-1][:-1] + codes[length:]) * _MIX)
    of_characters = (np.concatenate(grams[1:]) >> _SHIFT).astype(np.int64)
    found = np.sort(np.concatenate([hash_terms(text) % _HALF, of_characters + _HALF]))
    return np.asarray(found[np.append(True, found[1:] != found[:-1])])


@dataclass(frozen=True, eq=False)
class Features:
    """`idf` has a value for each of the `known` buckets, and a last one for all others."""

    known: Ints
    idf: Vectors

    def __call__(self, own: Ints) -> tuple[NDArray[np.int32], Vectors]:
        """The positions in `known`, and their values. Words and n-grams each have the length 1.

        What is unknown counts toward that, so that an unfamiliar text gets flat scores.
        """
        positions = self._positions[own]
        values, words = self.idf[positions], int(own.searchsorted(_HALF))
        for part in (values[:words], values[words:]):
            part /= float(part @ part) ** 0.5 or 1.0
        is_known = positions >= 0
        return positions[is_known], values[is_known]

    @cached_property
    def _positions(self) -> NDArray[np.int32]:
        positions = np.full(BUCKETS, -1, np.int32)
        positions[self.known] = np.arange(len(self.known))
        return positions


@dataclass(frozen=True)
class Curve:
    """For each percent of the texts that it may answer: the least confidence, and the accuracy lost."""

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

    def assess(self, text: str, *, hard: bool = False) -> StudentResult:
        """A `hard` text is one that the embedder has to search."""
        positions, values = self.features(buckets(text))
        return as_result(values @ self.weights[positions] + self.bias, self.labels, text, hard)

    @cached_property
    def checksum(self) -> str:
        return hashlib.sha256(self.weights.tobytes() + self.bias.tobytes()).hexdigest()[:16]


def as_result(scores: Vectors | Floats, labels: int, text: str, hard: bool) -> StudentResult:
    odds = np.exp(scores - scores.max(), dtype=np.float64)
    odds[labels:] = np.maximum(odds[labels:], MIN_NO_LABEL * odds.sum())
    probabilities, cut = odds / odds.sum(), len(text) >= MAX_CHARACTERS
    return StudentResult(
        tuple(probabilities[:labels].tolist()), 0.0 if hard or cut else float(probabilities.max()), cut
    )
