"""The file that is being labelled: its different texts, and the random rows that are kept for measuring."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from ucpof.data.texts import text_hash
from ucpof.errors import InputError
from ucpof.tables import TableOptions, find_text_columns, open_table
from ucpof.tables.labels.random_slice import Draw
from ucpof.tables.nested import leaves
from ucpof.tables.options import Notify, ignore
from ucpof.tables.schema import as_text
from ucpof.tables.unlabelled import read_unlabelled_table

MAX_RANDOM_ROWS = 2000
_SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_CHARACTERS = 5, 200, 200


class RandomRow(NamedTuple):
    """`row_id` is the one that a sheet would give it, so a row that both draw counts once."""

    row_id: str
    key: str
    text: str


@dataclass(frozen=True, eq=False)
class TextFile:
    """`texts` has each different one under its hash, the most repeated first and otherwise shuffled.

    The `sample` is drawn before anyone sees a text, and is in random order, so its first rows are a random
    sample too. Its texts are never offered for learning: a guarantee would have to count them as errors.
    """

    path: Path
    options: TableOptions
    texts: dict[str, str]
    copies: Counter[str]
    sample: Sequence[RandomRow]

    @classmethod
    def read(cls, path: Path, options: TableOptions, notify: Notify) -> Self:
        """At most half of the rows, and of the different texts, go to the sample. It blocks."""
        rows = read_unlabelled_table(path, options, notify, keep_rows=False).texts
        keys = {text: text_hash(text) for text in dict.fromkeys(rows)}
        copies, first = Counter(keys[text] for text in rows), {keys[text]: text for text in reversed(keys)}
        draw = Draw[str](min(len(rows) // 2, MAX_RANDOM_ROWS), 1, 0)
        for text in rows:
            draw.offer(text, text)
        sample, taken = list[RandomRow](), set[str]()
        for text, code in draw.rows():
            taken.add(keys[text])
            if len(taken) > len(copies) // 2:
                break
            sample.append(RandomRow(code.rpartition("-")[2], keys[text], text))
        order = sorted(first, key=lambda key: (-copies[key], key))
        return cls(path, options, {key: first[key] for key in order}, copies, sample)

    @property
    def digest(self) -> str:
        """Of its name and content, which is where the workspace keeps it."""
        return self.path.parent.parent.name

    @cached_property
    def reserved(self) -> frozenset[str]:
        return frozenset(row.key for row in self.sample)

    @cached_property
    def free(self) -> dict[str, str]:
        """The texts that may be learnt from."""
        return {key: text for key, text in self.texts.items() if key not in self.reserved}


def first_rows(path: Path, options: TableOptions) -> dict[str, Any]:
    """The start of the table, and the `text_columns`: none where the person has to choose. It blocks."""
    with open_table(path, options, ignore) as table:
        table.require_rows()
        cells = ((column, row.values.get(column)) for column in table.columns for row in table.head)
        columns = list(dict.fromkeys(name for column, value in cells for name, _ in leaves(value, column)))
        try:
            chosen = find_text_columns(table, options, ignore)
        except InputError:
            if all(row.problem for row in table.head):
                raise
            chosen = ()
    columns = list(dict.fromkeys([*columns[:_SHOWN_COLUMNS], *chosen]))
    rows = [[as_text(row.get(c))[:_SHOWN_CHARACTERS] for c in columns] for row in table.head[:_SHOWN_ROWS]]
    return {"columns": columns, "cells": rows, "text_columns": chosen}
