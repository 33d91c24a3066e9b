"""Clusters of made-up vectors, whose groups are known."""

import re

import numpy as np
import pytest

from ucpof.labelling.clusters import find_clusters
from ucpof.labelling.key_phrases import key_phrases

SUBJECTS = ["lost parcel", "wrong invoice", "password reset", "broken screen"]
OPENINGS = ["I write about the", "What of my", "Please look at this", "Hello, a", "Again the"]


def blobs(sizes, seed=0):
    generator = np.random.default_rng(seed)
    truth = generator.permutation(np.repeat(range(len(sizes)), sizes))
    vectors = (
        3 + generator.normal(size=(len(sizes), 32))[truth] + 0.3 * generator.normal(size=(len(truth), 32))
    )
    texts = [f"{OPENINGS[at % 5]} {SUBJECTS[own % 4]}, no. {at}" for at, own in enumerate(truth)]
    return vectors.astype(np.float32), texts, truth


def test_clusters_are_the_groups_and_are_named_for_them():
    vectors, texts, truth = blobs([60, 40, 25, 12])
    found = find_clusters(vectors, texts, 4)
    assert [each.name for each in found] == SUBJECTS
    for at, each in enumerate(found):
        assert sorted(each.rows) == np.flatnonzero(truth == at).tolist()


@pytest.mark.parametrize(("size", "count"), [(1, None), (1, 3), (2, 2), (3, None), (5, 9), (9, 1), (30, 30)])
def test_every_text_is_in_one_cluster_with_a_name_of_its_own_even_if_all_are_alike(size, count):
    found = find_clusters(np.ones((size, 8), np.float32), ["ok"] * size, count)
    assert sorted(row for each in found for row in each.rows) == list(range(size))
    assert len({each.name for each in found}) == len(found) == min(count or len(found), size)


@pytest.mark.parametrize("sizes", [[50, 40, 30, 20], [30] * 7, [120, 60, 40, 30, 25, 20, 20, 15, 15]])
def test_it_chooses_as_many_clusters_as_there_are_groups(sizes):
    vectors, texts, _ = blobs(sizes, seed=len(sizes))
    assert [len(each.rows) for each in find_clusters(vectors, texts)] == sizes


def test_texts_beyond_the_sample_join_their_group_and_the_seed_decides(monkeypatch):
    monkeypatch.setattr("ucpof.labelling.clusters.MAX_SAMPLE", 100)
    vectors, texts, truth = blobs([300, 200, 100])
    first, again = (find_clusters(vectors.astype(np.float16), texts, 3, seed=5) for _ in range(2))
    assert [set(truth[each.rows]) for each in first] == [{0}, {1}, {2}]
    assert [each.rows.tolist() for each in first] == [each.rows.tolist() for each in again]


def test_key_phrases_have_no_number_or_address_and_work_without_spaces():
    english = [f"Order {at}77 never arrived, write to ann@example.org" for at in range(5)]
    chinese = ["我忘记密码了", "忘记密码怎么办", "密码忘记了"]
    first, second = key_phrases([english, chinese])
    assert "never arrived" in first
    assert not re.search(r"\d|ann|example", " ".join(first))
    assert second[0] in ("忘记", "密码", "忘记密", "记密码")
