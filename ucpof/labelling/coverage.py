"""Picks texts that stand for many others, and lie apart from those that are labelled already."""

import heapq

import numpy as np

from ucpof.scoring.arrays import Floats, Vectors

# A text stands for another by exp((cosine - 1) / this).
_BANDWIDTH = 0.5
_STEP = 1024


def cover(vectors: Vectors, weights: Floats, labelled: Vectors, count: int) -> list[int]:
    """Greedy facility location: each pick adds the most to Σ weightᵢ·max over picks j of kernel(i, j).

    The `labelled` vectors count as picked. All are centred first, as some embedders use only a narrow cone.
    """
    mean = vectors.mean(axis=0)

    def centred(rows: Vectors) -> Vectors:
        rows = rows - mean
        return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12))

    def kernel(rows: Vectors) -> Vectors:
        return np.asarray(np.exp((centred(rows) @ own.T - 1) / _BANDWIDTH))

    own, covered = centred(vectors), np.zeros(len(vectors), np.float32)
    for start in range(0, len(labelled), _STEP):
        covered = np.maximum(covered, kernel(labelled[start : start + _STEP]).max(axis=0))
    similar, picked = kernel(vectors), list[int]()
    # A text's gain can only shrink, so one that still leads the others' old gains is the best.
    heap = [(-np.inf, at) for at in range(len(vectors))]
    while heap and len(picked) < count:
        _, at = heapq.heappop(heap)
        entry = -float(np.maximum(similar[at] - covered, 0) @ weights), at
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
        else:
            picked.append(at)
            covered = np.maximum(covered, similar[at])
    return picked
