"""Groups texts by their embeddings, and names each group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage

from ucpof.labelling.key_phrases import key_phrases
from ucpof.scoring.arrays import Ints, Vectors
from ucpof.training.regression import label_sums, unit

MAX_SAMPLE = 4000


@dataclass(frozen=True, eq=False)
class Cluster:
    """`rows` are positions among the texts, the most typical first. No two clusters have the same `name`."""

    name: str
    phrases: tuple[str, ...]
    rows: Ints


def find_clusters(
    vectors: Vectors, texts: Sequence[str], count: int | None = None, seed: int = 0
) -> list[Cluster]:
    """The largest first. Every text is in one. There are fewer than `count` only if the texts are fewer."""
    points = unit(vectors - vectors.mean(0, dtype=np.float64))
    sample = np.random.default_rng(seed).permutation(len(texts))[:MAX_SAMPLE]
    count = min(count or 4, len(sample))
    found = (
        cut_tree(linkage(points[sample], "ward"), count)[:, 0] if count > 1 else np.zeros(len(sample), int)
    )
    scores = points @ unit(label_sums(points[sample], found, count)).T
    labels = scores.argmax(1)
    labels[sample] = found
    order = np.argsort(-scores[np.arange(len(texts)), labels], kind="stable")
    groups = sorted((order[labels[order] == at] for at in range(count)), key=len, reverse=True)
    phrases = key_phrases([[texts[at] for at in rows[:: 1 + len(rows) // 200]] for rows in groups])
    return list(map(Cluster, _names(phrases), phrases, groups))


def _names(phrases: Sequence[Sequence[str]]) -> list[str]:
    names = list[str]()
    for at, own in enumerate(phrases, 1):
        offers = [", ".join(own[:length]) for length in range(1, len(own) + 1)]
        names.append(next((name for name in offers if name not in names), f"topic {at}"))
    return names
