"""Drift and novelty on made-up vectors."""

import numpy as np

from ucpof.traffic.novelty import drift_p_value, novelty

CENTRES = np.random.default_rng(0).normal(size=(11, 24))
LABELS = np.repeat(range(10), 12)
MEMBERS = np.eye(10, dtype=bool)[LABELS]


def around(labels, generator):
    return (CENTRES[labels] + 0.6 * generator.normal(size=(len(labels), 24))).astype(np.float16)


def test_other_shares_of_the_same_labels_are_no_drift_and_p_values_are_honest():
    found = []
    for generator in map(np.random.default_rng, range(20)):
        new = around(generator.choice(10, 300, p=np.arange(1, 11) / 55), generator)
        found.append(drift_p_value(new, around(LABELS, generator), MEMBERS))
    assert sum(p <= 0.01 for p in found) <= 1
    assert 0.25 < np.median(found) < 0.85


def test_a_new_kind_of_text_is_drift_and_lies_far():
    generator = np.random.default_rng(1)
    labels = np.append(generator.choice(10, 320), [10] * 80)
    new, examples = around(labels, generator), around(LABELS, generator)
    assert drift_p_value(new, examples, MEMBERS) <= 0.01
    far = novelty(new, examples) > 1
    assert far[labels == 10].all()
    assert far[labels < 10].mean() < 0.2
