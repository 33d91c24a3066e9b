"""An approximate FAISS index: vectors are grouped by k-means, and a search reads only the nearest groups."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from retrieval.openmp import import_faiss

# Measured with stored vectors as queries. Real queries lie further from them, so this is set above 0.95.
_RECALL = 0.98
_NEIGHBORS = 8
_QUERIES = 256


def cluster(vectors: NDArray[np.float32]) -> Any:
    """An index of these unit vectors that reads as few groups as its recall allows: all, if need be."""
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
