"""The search for near-duplicates, against a plain comparison of all pairs."""

import asyncio
import random
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from ucpof.data.examples import Example
from ucpof.model.neighbors import ExampleIndex
from ucpof.system.progress import quiet
from ucpof.training import near_duplicates as index

TEMPLATES = (
    "your order {} has been shipped and will arrive within three working days",
    "payment for invoice {} was declined by your bank so please try another card",
)


def index_of(texts, angles):
    vectors = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)
    nearest = ExampleIndex([Example(text, 0) for text in texts], vectors).nearest
    return SimpleNamespace(nearest=nearest, near_duplicates=partial(index.near_duplicates, texts, vectors))


def templated(count):
    return index_of([TEMPLATES[n % 2].format(100_000 + 37 * n) for n in range(count)], np.arange(count) % 2)


def all_pairs(texts, angles):
    sets = [{f"  {text} "[at : at + 3] for at in range(len(text) + 1)} for text in texts]
    return [
        {
            at
            for at, other in enumerate(sets)
            if np.cos(angle - angles[at]) >= 0.9 and len(own & other) / len(own | other) >= 0.75
        }
        for own, angle in zip(sets, angles, strict=True)
    ]


async def test_both_meaning_and_letters_must_be_close_and_case_and_marks_do_not_count():
    texts = ["my card never came", "My card never came!", "my card never came.", "it has not arrived"]
    found = await index_of(texts, np.array([0, 0.1, 1, 0])).near_duplicates([3, 0, 1, 2], quiet)
    assert found == [{3}, {0, 1}, {0, 1}, {2}]


@pytest.mark.parametrize(("count", "shared"), [(60, False), (600, True)])
async def test_no_near_duplicate_is_missed_where_only_some_of_a_template_are_close(count, shared):
    generator = random.Random(0)
    numbers = [generator.randrange(10 ** generator.randrange(2, 14)) for _ in range(count)]
    texts = [generator.choice(TEMPLATES).format(number) for number in numbers]
    angles = np.array([generator.randrange(12) / 10 for _ in texts])
    rows, expected = generator.sample(range(count), count // 2), all_pairs(texts, angles)
    found = await index_of(texts, angles).near_duplicates(rows, quiet)
    assert (len(set(map(id, found))) < len(rows)) == shared
    for group in found:
        members = [row for row, own in zip(rows, found, strict=True) if own is group]
        assert group == set().union(*(expected[row] for row in members))


async def test_templated_texts_are_compared_once_each_and_share_their_sets(monkeypatch):
    compared, compare = [], index._DuplicateSearch._similar_in_letters

    def counting(self, row, candidates):
        compared.append(len(candidates))
        return compare(self, row, candidates)

    monkeypatch.setattr(index._DuplicateSearch, "_similar_in_letters", counting)
    examples = templated(2000)
    found = await examples.near_duplicates(range(2000), quiet)
    assert (sum(compared), len(set(map(id, found)))) == (1998, 2)
    assert found[:2] == [set(range(0, 2000, 2)), set(range(1, 2000, 2))]
    neighbors = await examples.nearest(np.array([1, 0], np.float32), 3, found[0])
    assert [example.text[:7] for example, _ in neighbors] == ["payment"] * 3


@pytest.mark.parametrize("steps", [2, 8])
async def test_the_search_reports_progress_and_stops_when_it_is_cancelled(steps):
    reports = []

    def progress(*report):
        reports.append(report)
        if len(reports) == steps:
            search.cancel()

    search = asyncio.create_task(templated(2000).near_duplicates(range(2000), progress))
    await asyncio.wait([search])
    assert search.cancelled()
    assert reports[-1][::2] == ("Finding duplicates", 2000)
    assert reports[-1][1] < 2000
