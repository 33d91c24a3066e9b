"""Cosine search with FAISS: exact for most sizes, and approximate for the largest."""

import math
import os
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from retrieval.errors import RetrievalError, first_line
from retrieval.files import atomic_file
from retrieval.openmp import faiss_brings_torch, import_faiss

# Up to here an exact search takes a few milliseconds.
MAX_EXACT = 50_000

# Measured with stored vectors as queries. Real queries lie further from them, so this is set above 0.95.
_RECALL = 0.98
_NEIGHBORS = 8
_QUERIES = 256


@dataclass(frozen=True)
class Hit:
    """A vector's position in the order of adding, and its cosine similarity to the query."""

    position: int
    similarity: float


class _NumpyIndex:
    """What `Index` uses of FAISS's exact search, for a process that is to stay without torch."""

    def __init__(self, dimension: int) -> None:
        self._rows, self.ntotal = np.zeros((0, dimension), np.float32), 0

    def add(self, rows: NDArray[np.float32]) -> None:
        if (total := self.ntotal + len(rows)) > len(self._rows):
            self._rows = np.pad(self._rows, ((0, total), (0, 0)))
        self._rows[self.ntotal : total], self.ntotal = rows, total

    def search(self, queries: NDArray[np.float32], k: int) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
        similarities = queries @ self._rows[: self.ntotal].T
        positions = np.argsort(-similarities, kind="stable")[:, :k]
        return np.take_along_axis(similarities, positions, 1), positions

    def reconstruct_n(self, start: int, count: int) -> NDArray[np.float32]:
        return self._rows[start : start + count]


class Index:
    """Vectors of one dimension. Searches may run side by side, but not beside `add`.

    Past 50,000 vectors a search is approximate, and finds about 98% of the eight nearest.
    """

    def __init__(self, dimension: int) -> None:
        self.dimension = dimension
        plain = faiss_brings_torch()
        self._index: Any = _NumpyIndex(dimension) if plain else import_faiss().IndexFlatIP(dimension)
        self._cluster_past = sys.maxsize if plain else MAX_EXACT

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def add(self, vectors: ArrayLike) -> None:
        rows = self._unit(vectors)
        if len(self) + len(rows) <= self._cluster_past:
            self._index.add(rows)
        else:  # Only when the size has doubled, so that many small additions stay cheap.
            self._index = _cluster(np.concatenate([self._vectors(), rows]) if len(self) else rows)
            self._cluster_past = 2 * len(self)

    def search(self, vector: ArrayLike, k: int, *, exclude: Collection[int] = ()) -> list[Hit]:
        """The `k` nearest vectors whose position is not in `exclude`, nearest first; fewer if need be."""
        query = self._unit(np.asarray(vector)[None])
        excluded = set(exclude)
        wanted = min(k + len(excluded), len(self))
        if k <= 0 or wanted == 0:
            return []
        faiss: Any = None if isinstance(self._index, _NumpyIndex) else import_faiss()
        similarities, positions = self._index.search(query, wanted)
        if positions.min() < 0:  # The nearest groups hold too few vectors.
            everywhere = faiss.SearchParametersIVF(nprobe=self._index.nlist)
            similarities, positions = self._index.search(query, wanted, params=everywhere)
        found = zip(positions[0].tolist(), similarities[0].tolist(), strict=True)
        return [Hit(position, similarity) for position, similarity in found if position not in excluded][:k]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the vectors as one .npy file, atomically. Others' files in FAISS's format are unsafe."""
        target = Path(path)
        try:
            with atomic_file(target) as file:
                np.save(file, self._vectors(), allow_pickle=False)
        except OSError as error:
            raise RetrievalError(f"The index cannot be written to {target}: {error.strerror}.") from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file:
                vectors = np.lib.format.read_array(file, allow_pickle=False)
            _, dimension = vectors.shape
        except (OSError, ValueError, EOFError) as error:
            raise RetrievalError(f"{path} is not a readable index: {first_line(error)}") from error
        index = cls(dimension)
        index.add(vectors)
        return index

    def _vectors(self) -> NDArray[np.float32]:
        return np.asarray(self._index.reconstruct_n(0, len(self)))

    def _unit(self, vectors: ArrayLike) -> NDArray[np.float32]:
        rows = np.asarray(vectors, dtype=np.float32)
        if rows.ndim != 2 or rows.shape[1] != self.dimension:
            raise RetrievalError(f"Expected rows of {self.dimension} numbers, not the shape {rows.shape}.")
        if not np.isfinite(rows).all():
            raise RetrievalError("A vector holds NaN or infinity.")
        return np.ascontiguousarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12))


def _cluster(vectors: NDArray[np.float32]) -> Any:
    """Groups unit vectors by k-means. A search reads as few groups as its recall allows: all, if need be."""
    faiss, (count, dimension) = import_faiss(), vectors.shape
    groups = math.isqrt(count)
    index = faiss.IndexIVFFlat(faiss.IndexFlatIP(dimension), dimension, groups, faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 1, 64
    index.train(vectors)
    index.add(vectors)

    queries = vectors[np.random.default_rng(0).choice(count, min(_QUERIES, count), replace=False)]
    exact, _ = faiss.knn(queries, vectors, _NEIGHBORS + 1, faiss.METRIC_INNER_PRODUCT)
    while index.nprobe < groups:
        found, _ = index.search(queries, _NEIGHBORS + 1)
        # By similarity, so that a tie counts. The first hit is the query itself.
        if (found[:, 1:] >= exact[:, -1:] - 1e-6).mean() >= _RECALL:
            break
        index.nprobe = min(math.ceil(1.5 * index.nprobe), groups)
    return index
