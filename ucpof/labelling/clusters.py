"""Groups texts by their embeddings and words, and names each group.

A sample is clustered spectrally, on the graph of its nearest neighbors. k-means then mends the clusters, in
the directions that tell them apart, and every other text goes to the nearest centroid.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array, eye_array
from scipy.spatial.distance import squareform
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from ucpof.labelling.key_phrases import key_phrases
from ucpof.model.head import WORD
from ucpof.scoring.arrays import Ints, Vectors

# Every two texts of the sample are compared, so it bounds the time and the memory.
MAX_SAMPLE, MAX_COUNT = 4000, 500
# Unless told, it makes as many clusters as a person can review, of so many texts or more on average.
MIN_CHOSEN, MAX_CHOSEN, _TEXTS_EACH = 4, 30, 8
NEIGHBORS, _WORDS_WEIGHT, _SHRINKAGE, _MIN_DIRECTIONS = 14, 0.15, 0.7, 32
_NAMING_TEXTS, _CHARACTERS, _STEP = 200, 1000, 4096


@dataclass(frozen=True, eq=False)
class Cluster:
    """`rows` are positions among the texts, the most typical first. No two clusters have the same `name`."""

    name: str
    phrases: tuple[str, ...]
    rows: Ints


def find_clusters(
    vectors: NDArray[np.floating[Any]], texts: Sequence[str], count: int | None = None, seed: int = 0
) -> list[Cluster]:
    """The largest first. Every text is in one. There are fewer than `count` only if the texts are fewer."""
    sample = np.sort(np.random.default_rng(seed).permutation(len(texts))[:MAX_SAMPLE])
    centre = vectors[sample].mean(0, dtype=np.float32)
    points = _unit(vectors[sample] - centre)
    found, directions = _cluster(points, [texts[at] for at in sample], count, seed)
    centroids = _unit(_sums(_unit(points @ directions), found))
    labels, nearness = np.zeros(len(texts), np.int64), np.zeros(len(texts))
    for start in range(0, len(texts), _STEP):
        scores = _unit((vectors[start : start + _STEP] - centre) @ directions) @ centroids.T
        labels[start : start + _STEP], nearness[start : start + _STEP] = scores.argmax(1), scores.max(1)
    nearness[sample[labels[sample] != found]] = -1
    labels[sample] = found
    order = np.argsort(-nearness, kind="stable")
    groups = sorted((order[labels[order] == at] for at in range(len(centroids))), key=len, reverse=True)
    phrases = key_phrases([[texts[at] for at in rows[:: 1 + len(rows) // _NAMING_TEXTS]] for rows in groups])
    return list(map(Cluster, _names(phrases), phrases, groups))


def _cluster(points: Vectors, texts: Sequence[str], count: int | None, seed: int) -> tuple[Ints, Vectors]:
    """Each point's cluster, and the directions that tell those apart."""
    if count == 1 or len(points) <= (count or 2):
        return np.arange(len(points)) * (count != 1), np.eye(points.shape[1], dtype=np.float32)
    words = _word_similarity(texts)
    smooth = _smoothed(points, words)
    count = count or _choose_count(smooth)
    graph = _graph(smooth, words)
    scale = graph.sum(axis=1) ** -0.5
    walk = eye_array(len(points), dtype=np.float32) + graph * scale[:, None] * scale
    spectrum = _unit(randomized_svd(walk, count, n_iter=10, random_state=seed % 2**32)[0])
    tree = linkage(squareform(_distances(_unit(np.hstack([spectrum, smooth / 2]))), checks=False), "ward")
    labels = _k_means(smooth, _cut(tree, count))
    for _ in range(3):
        directions = _discriminants(points, labels)
        labels = _k_means(_smoothed(_unit(points @ directions), words), labels)
    return labels, directions


def _word_similarity(texts: Sequence[str]) -> Vectors:
    counts = HashingVectorizer(stop_words="english", alternate_sign=False, norm=None, dtype=np.float32)
    terms = TfidfTransformer(sublinear_tf=True).fit_transform(
        counts.transform(t[:_CHARACTERS] for t in texts)
    )
    return np.asarray(_WORDS_WEIGHT * (terms @ terms.T).toarray())


def neighbor_graph(nearest: Ints) -> csr_array:
    """A text's r-th `nearest` neighbor has the weight 1/√r, in both directions."""
    size, most = nearest.shape
    weights = np.tile(np.arange(1, most + 1, dtype=np.float32) ** -0.5, size)
    graph = csr_array((weights, nearest.ravel(), most * np.arange(size + 1)), (size, size))
    return graph + graph.T


def _graph(points: Vectors, words: Vectors) -> csr_array:
    apart, most = -(points @ points.T + words), min(NEIGHBORS, 1 + len(points) // 8)
    np.fill_diagonal(apart, np.inf)
    nearest = np.argpartition(apart, most)[:, :most]
    return neighbor_graph(np.take_along_axis(nearest, np.take_along_axis(apart, nearest, 1).argsort(), 1))


def _smoothed(points: Vectors, words: Vectors) -> Vectors:
    """Each moved half way to where three steps of a lazy random walk lead."""
    graph, walked = _graph(points, words), points
    for _ in range(3):
        walked = 0.3 * walked + 0.7 * (graph @ walked) / graph.sum(axis=1)[:, None]
    return _unit(points + _unit(walked))


def _choose_count(points: Vectors) -> int:
    """The cut of Ward's tree with the best silhouette."""
    most = min(MAX_CHOSEN, max(2, len(points) // _TEXTS_EACH))
    distances = _distances(points[:: 1 + len(points) // 2001])
    tree = linkage(squareform(distances, checks=False), "ward")
    counts = range(min(MIN_CHOSEN, most), most + 1)
    return max(counts, key=lambda count: silhouette_score(distances, _cut(tree, count), metric="precomputed"))


def _cut(tree: Any, count: int) -> Ints:
    """By the order of the merges, since a cut by height gives fewer clusters where heights are equal."""
    ranked = np.column_stack([tree[:, :2], np.arange(1, len(tree) + 1), tree[:, 3]])
    return np.asarray(fcluster(ranked, len(tree) + 1 - count, "distance") - 1, np.int64)


def _k_means(points: Vectors, labels: Ints) -> Ints:
    """Spherical, from `labels`. A cluster that all its texts would leave keeps them."""
    for _ in range(8):
        moved = (points @ _unit(_sums(points, labels)).T).argmax(1)
        while not (kept := np.isin(labels, moved)).all():
            moved = np.where(kept, moved, labels)
        labels = moved
    return labels


def _discriminants(points: Vectors, labels: Ints) -> Vectors:
    """The principal components, once the shrunk covariance within the clusters has been whitened."""
    residuals = points - (_sums(points, labels) / np.bincount(labels)[:, None])[labels]
    variances, axes = np.linalg.eigh(residuals.T @ residuals)
    whitening = axes / np.sqrt(_SHRINKAGE + (1 - _SHRINKAGE) * variances / max(variances.mean(), 1e-9))
    white = _unit(points @ whitening)
    components = np.linalg.eigh(white.T @ white)[1][:, -max(labels.max() + 1, _MIN_DIRECTIONS) :]
    return np.asarray(whitening @ components, np.float32)


def _distances(points: Vectors) -> Vectors:
    """Between unit vectors."""
    distances = np.sqrt(np.maximum(2 - 2 * points @ points.T, 0))
    np.fill_diagonal(distances, 0)
    return np.asarray(distances)


def _sums(points: Vectors, labels: Ints) -> Vectors:
    return np.asarray(csr_array((np.ones(len(labels), np.float32), (labels, range(len(labels))))) @ points)


def _unit(vectors: NDArray[np.floating[Any]]) -> Vectors:
    return np.asarray(normalize(vectors), np.float32)


def _names(phrases: Sequence[Sequence[str]]) -> list[str]:
    """As few of the best phrases as give two words, and a name that no larger cluster has."""
    names = list[str]()
    for at, own in enumerate(phrases, 1):
        offers = [" / ".join(own[:length]) for length in range(1, len(own) + 1)]
        offers.sort(key=lambda name: len(WORD.findall(name)) < 2)
        names.append(next((name for name in offers if name not in names), f"topic {at}"))
    return names
