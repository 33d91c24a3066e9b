"""Which texts lie far from a fit's examples, and whether more do than chance explains."""

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from ucpof.labelling.clusters import MAX_SAMPLE, NEIGHBORS, neighbor_graph
from ucpof.model.cache import Halves
from ucpof.scoring.arrays import Bools, Floats, Ints, Vectors

# With fewer texts on either side, nothing is compared.
MIN_TEXTS = 20
_NEAREST, _MAX_NEAREST, _FAR, _STEP = 2, 100, 0.9, 4096
_SHUFFLES, _FLOOR = 999, 0.03
# Among more new texts for each old one, most would have no old neighbor anyway.
_MAX_NEW_EACH, _ALWAYS_NEW = 6, 500


def novelty(vectors: Halves, examples: Halves) -> Floats:
    """How much nearer each text is to the other texts than to the examples. Above 1, it is far.

    The typical example has 0, and one example in ten has more than 1. Each is left out of its own neighbors.
    """
    if min(len(vectors), len(examples)) < MIN_TEXTS:
        return np.zeros(len(vectors))
    sample = np.random.default_rng(0).permutation(len(vectors))[:MAX_SAMPLE]
    centre = np.vstack([vectors[sample], examples]).mean(0, dtype=np.float32)

    def nearness(rows: Halves, others: Halves, own: Bools) -> Floats:
        """The mean cosine of the nearest `others`, among which are the rows that are their `own`."""
        most = min(round(_NEAREST * len(others) / min(len(sample), len(examples))), _MAX_NEAREST)
        search = NearestNeighbors(n_neighbors=most + 1).fit(normalize(others - centre))
        steps = range(0, len(rows), _STEP)
        apart = np.vstack([search.kneighbors(normalize(rows[at : at + _STEP] - centre))[0] for at in steps])
        return np.asarray(1 - np.where(own[:, None], apart[:, 1:] ** 2, apart[:, :-1] ** 2).mean(1) / 2)

    both, rows = np.vstack([vectors, examples]), np.arange(len(vectors) + len(examples))
    gaps = nearness(both, vectors[sample], np.isin(rows, sample))
    gaps -= nearness(both, examples, rows >= len(vectors))
    usual, far = np.quantile(gaps[len(vectors) :], [0.5, _FAR])
    return np.asarray((gaps[: len(vectors)] - usual) / max(far - usual, 1e-6))


def drift_p_value(new: Halves, old: Halves, members: Bools) -> float:
    """A permutation test of whether `new` texts gather where `old` ones are lacking.

    The statistic is Σ max(0, ln(expected / seen))² over all texts, of the old texts' share two steps away on
    the neighbor graph. Old and new are shuffled within each label, since examples are seldom drawn in the
    labels' true shares. `members` has the labels of the old texts that are examples.
    """
    generator = np.random.default_rng(0)
    both = np.vstack([old, generator.permutation(new)[: max(_ALWAYS_NEW, _MAX_NEW_EACH * len(old))]])
    points = normalize(both - both.mean(0, dtype=np.float32))
    graph = neighbor_graph(NearestNeighbors(n_neighbors=NEIGHBORS).fit(points).kneighbors()[1])
    walk = graph / graph.sum(axis=1)[:, None]
    strata, is_old = _nearest_label(points, members), np.arange(len(points)) < len(old)
    orders = np.repeat(is_old[:, None], 1 + _SHUFFLES, axis=1)
    for stratum in np.unique(strata):
        orders[strata == stratum, 1:] = generator.permuted(orders[strata == stratum, 1:], axis=0)
    seen = walk @ (walk @ orders.astype(np.float32)) + np.float32(_FLOOR * is_old.mean())
    expected = np.minimum(seen.mean(axis=1, keepdims=True), np.float32(is_old.mean()))
    lacks = (np.log(np.maximum(expected / seen, 1)) ** 2).sum(axis=0)
    return float(np.mean(lacks >= lacks[0]))


def _nearest_label(points: Vectors, members: Bools) -> Ints:
    """By the centroid. An example is left out of its own, so that it is treated as a new text is."""
    own = np.pad(members[:, members.any(axis=0)], [(0, len(points) - len(members)), (0, 0)]).astype(
        np.float32
    )
    if not own.size:
        return np.zeros(len(points), np.int64)
    sums = own.T @ points
    dots = points @ sums.T
    lengths = np.sqrt(np.maximum((sums**2).sum(axis=1) - 2 * own * dots + own, 1e-6))
    return np.asarray(((dots - own) / lengths).argmax(axis=1))
