"""Clusters of made-up vectors, whose groups are known."""

import numpy as np
import pytest

from ucpof.labelling.clusters import find_clusters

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
