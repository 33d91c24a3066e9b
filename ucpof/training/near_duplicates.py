"""Finds the examples that are so like another that measuring one on the other would flatter."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import count

import numpy as np
from scipy.sparse import csr_array

from ucpof.data.texts import normalize
from ucpof.scoring.arrays import Ints, Vectors
from ucpof.system.progress import Progress, in_chunks
from ucpof.system.threads import run_in_worker

# Both must hold: short texts with opposite meanings can be close by either measure alone.
MIN_COSINE, MIN_JACCARD = 0.9, 0.75

# An example with more near-duplicates than this is a template's, and they all share one set.
MAX_OWN_SET = 64
_STAGE = "Finding duplicates"


async def near_duplicates(
    texts: Sequence[str], vectors: Vectors, rows: Sequence[int], progress: Progress
) -> list[frozenset[int]]:
    """For each of `rows`, its own position and those of all texts close in meaning and in letters.

    Rows from one template get the union of their sets, as one object.
    """
    if not rows:
        return []
    ids = defaultdict[str, int](count().__next__)

    def number(some: Sequence[str]) -> list[Ints]:
        return [np.array([ids[each] for each in _trigrams(text)], np.int32) for text in some]

    trigrams = await in_chunks(
        _STAGE, texts, lambda chunk: run_in_worker(partial(number, chunk)), progress, 512
    )
    search = await run_in_worker(partial(_DuplicateSearch, vectors, trigrams))
    leaders = await in_chunks(
        _STAGE, rows, lambda chunk: run_in_worker(partial(search.add, chunk)), progress, 32
    )
    groups = {leader: frozenset(group.tolist()) for leader, group in search.groups.items()}
    return [groups[leader] for leader in leaders]


class _DuplicateSearch:
    """Exact. A row joins a template's group, and compares letters only with the examples outside it."""

    def __init__(self, vectors: Vectors, trigrams: Sequence[Ints]) -> None:
        self._vectors, self._sizes = vectors, np.array([len(each) for each in trigrams])
        columns, starts = np.concatenate(trigrams), np.append(0, self._sizes.cumsum())
        self._trigrams = csr_array((np.ones(len(columns), np.int16), columns, starts))
        self._leaders: dict[int, int] = {}
        self.groups: dict[int, Ints] = {}

    def add(self, rows: Sequence[int]) -> list[int]:
        """For each row, the key in `groups` under which all its near-duplicates now are."""
        for row, cosines in zip(rows, self._vectors[list(rows)] @ self._vectors.T, strict=True):
            leader = self._leaders.setdefault(row, row)
            known, close = self.groups.get(leader, np.array([row])), cosines >= MIN_COSINE
            close[known] = False
            found = self._similar_in_letters(row, np.flatnonzero(close))
            self.groups[leader] = np.append(known, found)
            if leader == row and len(found) > MAX_OWN_SET:
                self._leaders |= {at: row for at in found.tolist() if at not in self._leaders}
        return [self._leaders[row] for row in rows]

    def _similar_in_letters(self, row: int, candidates: Ints) -> Ints:
        """Those with |A ∩ B| / |A ∪ B| ≥ MIN_JACCARD, for the sets of trigrams A and B."""
        if not candidates.size:
            return candidates
        shared = self._trigrams[candidates] @ self._trigrams[[row]].toarray()[0]
        union = self._sizes[row] + self._sizes[candidates] - shared
        return np.asarray(candidates[shared >= MIN_JACCARD * union])


def _trigrams(text: str) -> set[str]:
    letters = normalize("".join(c if c.isalnum() else " " for c in text[:2000].casefold()))
    padded = f"  {letters} "
    return {padded[start : start + 3] for start in range(len(padded) - 2)}
