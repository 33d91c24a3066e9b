"""The search for a text's nearest examples."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec, as_label
from ucpof.data.prediction import Neighbor
from ucpof.scoring.arrays import NO_VECTORS, Vectors
from ucpof.system.retrieval_package import Index
from ucpof.system.threads import run_in_worker
from ucpof.tasks import Task

Found = tuple[Example, float]


class ExampleIndex:
    """Making one blocks while it copies the vectors, which have length 1."""

    def __init__(self, examples: Sequence[Example] = (), vectors: Vectors = NO_VECTORS) -> None:
        self.examples, self._vectors = examples, vectors
        self._index = Index(vectors.shape[1]) if examples else None
        if self._index is not None:
            self._index.add(vectors)

    async def nearest(self, vector: Vectors, count: int, exclude: Collection[int] = ()) -> list[Found]:
        if self._index is None or not count:
            return []
        hits = await run_in_worker(partial(self._index.search, vector, count, exclude=exclude))
        return [(self.examples[hit.position], hit.similarity) for hit in hits]

    def nearest_with(self, label: int, task: Task, vector: Vectors, count: int) -> list[Found]:
        """Among the examples of one label. It blocks."""
        rows = [at for at, example in enumerate(self.examples) if label in task.positions(example.label)]
        similarities = (self._vectors @ vector)[rows] if rows else np.zeros(0)
        nearest = np.argsort(-similarities, kind="stable")[:count]
        return [(self.examples[rows[at]], float(similarities[at])) for at in nearest]


def as_neighbors(found: Sequence[Found], labels: Sequence[LabelSpec], task: Task) -> tuple[Neighbor, ...]:
    known = [spec.label for spec in labels]
    targets = (task.target(known, example.label) for example, _ in found)
    return tuple(
        Neighbor(example.text, as_label(target), similarity, target if isinstance(target, tuple) else None)
        for (example, similarity), target in zip(found, targets, strict=True)
    )
