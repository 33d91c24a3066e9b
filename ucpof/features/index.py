"""The search for a text's nearest examples, and for its near-duplicates."""

from collections.abc import Collection, Sequence
from functools import partial

from ucpof.data.examples import Example
from ucpof.data.texts import normalize
from ucpof.scoring.arrays import Vectors
from ucpof.system.retrieval_package import Index
from ucpof.system.threads import run_in_worker

# Both must hold: short texts with opposite meanings can be close by either measure alone.
_DUPLICATE_SIMILARITY = 0.9
_DUPLICATE_OVERLAP = 0.75


Found = tuple[Example, float]


class ExampleIndex:
    def __init__(self, examples: Sequence[Example], vectors: Vectors) -> None:
        """Blocks while it copies the vectors."""
        self._examples = examples
        self._index = Index(vectors.shape[1]) if examples else None
        if self._index is not None:
            self._index.add(vectors)

    async def nearest(self, vector: Vectors, count: int, exclude: Collection[int] = ()) -> list[Found]:
        if self._index is None:
            return []
        hits = await run_in_worker(partial(self._index.search, vector, count, exclude=exclude))
        return [(self._examples[hit.position], hit.similarity) for hit in hits]

    def near_duplicates(self, text: str, vector: Vectors) -> frozenset[int]:
        """The positions of the examples that are `text` or nearly: close in meaning and in letters."""
        if self._index is None:
            return frozenset()
        own, count = _trigrams(text), 16
        while True:
            hits = self._index.search(vector, count)
            close = [hit.position for hit in hits if hit.similarity >= _DUPLICATE_SIMILARITY]
            found = frozenset(at for at in close if _overlap(own, _trigrams(self._examples[at].text)))
            if len(hits) < count or found.isdisjoint(close[count // 2 :]):
                return found
            count *= 4


def _trigrams(text: str) -> set[str]:
    letters = (
        "  " + normalize("".join(c if c.isalnum() else " " for c in text[:2000].casefold()) or text) + " "
    )
    return {letters[start : start + 3] for start in range(len(letters) - 2)}


def _overlap(one: set[str], other: set[str]) -> bool:
    return len(one & other) >= _DUPLICATE_OVERLAP * len(one | other)
