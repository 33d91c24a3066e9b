"""The rows of a sheet that were drawn at random: drawing them, their codes, and reading them back.

A code names the slice, its size and the row. It shows whether a filled-in slice is whole, and whether a
row has been counted before.
"""

import hashlib
import heapq
import math
import random
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from ucpof.data.labels import Label
from ucpof.data.texts import LabelledRow
from ucpof.errors import InputError
from ucpof.tables.names import (
    PREDICTED_LABEL,
    PREDICTED_LABELS,
    REVIEW_REASON,
    REVIEW_SAMPLE,
    answer_prefix,
    as_flag,
    name_key,
)
from ucpof.tables.schema import as_text
from ucpof.tables.table import Row, Table

Drawn = TypeVar("Drawn")

RANDOM = "random"
_CODE = re.compile(r"(s[0-9a-f]{6})-(\d{1,9})-([0-9a-f]{16})")


class Draw(Generic[Drawn]):
    """A uniform sample of the rows that it is offered, of `share` of `limit`, without the ids in `taken`.

    A row's id is a hash of all texts up to its own. So it stays when a file grows, and a common text has
    another in each of its rows.
    """

    def __init__(self, limit: int, share: float, seed: int, taken: Collection[str] = ()) -> None:
        self._size = min(math.ceil(limit * share), limit - (share < 1))
        self._generator, self._taken = random.Random(seed), taken
        self._hash = hashlib.sha256()
        self._heap: list[tuple[float, str, Drawn]] = []

    def offer(self, row: Drawn, text: str) -> float:
        """Returns the row's random number. The highest are drawn."""
        self._hash.update(text.encode("utf-8", "backslashreplace") + b"\0")
        number, row_id = self._generator.random(), self._hash.hexdigest()[:16]
        if row_id not in self._taken:
            heapq.heappush(self._heap, (number, row_id, row))
            if len(self._heap) > self._size:
                heapq.heappop(self._heap)
        return number

    def rows(self) -> list[tuple[Drawn, str]]:
        """Each with its code."""
        name = _slice_name(row_id for _, row_id, _ in self._heap)
        ranked = sorted(self._heap, reverse=True)
        return [(row, f"{name}-{len(ranked)}-{row_id}") for _, row_id, row in ranked]


def _slice_name(row_ids: Iterable[str]) -> str:
    return "s" + hashlib.sha256("".join(sorted(row_ids)).encode()).hexdigest()[:6]


class RandomRow(NamedTuple):
    """As it came back. `labelled` is None where nobody filled it in. `guess` and `code` may be empty."""

    location: str
    labelled: LabelledRow | None
    guess: str | tuple[Label, ...]
    abstained: bool
    code: str

    @property
    def row_id(self) -> str:
        return self.code.rpartition("-")[2]


def whole_slice(rows: Mapping[str, LabelledRow]) -> list[RandomRow]:
    """For the first rows of a `Draw`, by their ids. The caller answers for it that none is missing."""
    name = f"{_slice_name(rows)}-{len(rows)}"
    return [RandomRow(row.location, row, "", False, f"{name}-{row_id}") for row_id, row in rows.items()]


def read_slice(table: Table, sheet: Sequence[Row], labelled: Sequence[LabelledRow]) -> list[RandomRow]:
    """The random rows among all of a `sheet`, of which the `labelled` ones were filled in."""
    prefix = answer_prefix(name_key(column).replace(" ", "_") for column in table.columns) or ""
    columns = {name_key(column): column for column in table.columns}
    answer = PREDICTED_LABELS if name_key(prefix + PREDICTED_LABELS) in columns else PREDICTED_LABEL
    names = REVIEW_REASON, REVIEW_SAMPLE, prefix + answer, prefix + "abstained"
    wanted = [columns.get(name_key(name), name) for name in names]
    filled, drawn = {row.location: row for row in labelled}, []
    for row in sheet:
        reason, code, guess, abstained = (as_text(row.values.get(each)).strip() for each in wanted)
        code = code.lower() if _CODE.fullmatch(code.lower()) else ""
        if reason.casefold() == RANDOM or code:
            drawn.append(
                RandomRow(row.location, filled.get(row.location), guess, bool(as_flag(abstained)), code)
            )
    return drawn


def missing_rows(rows: Sequence[RandomRow]) -> int:
    """How many have been deleted from their slices."""
    found = (parts for code in {row.code for row in rows} if (parts := _CODE.fullmatch(code)))
    slices = [(parts[1], int(parts[2])) for parts in found]
    return max(sum(size for _, size in set(slices)) - len(slices), 0)


def incomplete(rows: Sequence[RandomRow]) -> str:
    """Why a slice is no fair sample. Empty if it is whole, with a label in every row."""
    if bare := [row for row in rows if not row.code]:
        return (
            f"{bare[0].location}: this random row has lost its {REVIEW_SAMPLE}, which shows that the slice "
            "is whole. Restore that column (a workbook hides it), or write a new sheet."
        )
    unfair = "They may be the hard ones, so the rest is no fair sample."
    if blank := [row for row in rows if not row.labelled]:
        count = f"{len(blank):,} of the {len(rows):,}"
        return f"{blank[0].location}: {count} random rows have no label. {unfair} Fill them in."
    if lost := missing_rows(rows):
        return f"The sheet has lost {lost:,} of its random rows. {unfair} Put them back."
    return ""


def check_whole(rows: Sequence[RandomRow]) -> None:
    if not rows:
        raise InputError(
            "This table has no random rows to hold out. `ucpof review` and `ucpof suggest --random-share` "
            "write them. A random sample of your own goes to `ucpof refit --validation`."
        )
    if problem := incomplete(rows):
        raise InputError(f"{problem} Or leave out --hold-out. Nothing was saved.")
