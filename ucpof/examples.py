"""The labelled texts that a classifier holds, and the search over them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from ucpof.retrieving import Index
from ucpof.scoring.arrays import Vectors
from ucpof.texts import tidy
from ucpof.threads import aside

# Both must hold: short texts with opposite meanings can be close by either measure alone.
_TWIN_SIMILARITY = 0.9
_TWIN_OVERLAP = 0.75


@dataclass(frozen=True)
class Example:
    """`label` is a position in the classifier's label list."""

    text: str
    label: int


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
        hits = await aside(partial(self._index.search, vector, count, exclude=exclude))
        return [(self._examples[hit.position], hit.similarity) for hit in hits]

    def twins(self, text: str, vector: Vectors) -> frozenset[int]:
        """The positions of the examples that are `text` or nearly: close in meaning and in letters."""
        if self._index is None:
            return frozenset()
        own, count = _trigrams(text), 16
        while True:
            hits = self._index.search(vector, count)
            close = [hit.position for hit in hits if hit.similarity >= _TWIN_SIMILARITY]
            found = frozenset(at for at in close if _overlap(own, _trigrams(self._examples[at].text)))
            if len(hits) < count or found.isdisjoint(close[count // 2 :]):
                return found
            count *= 4


def _trigrams(text: str) -> set[str]:
    letters = "  " + tidy("".join(c if c.isalnum() else " " for c in text[:2000].casefold()) or text) + " "
    return {letters[start : start + 3] for start in range(len(letters) - 2)}


def _overlap(one: set[str], other: set[str]) -> bool:
    return len(one & other) >= _TWIN_OVERLAP * len(one | other)
