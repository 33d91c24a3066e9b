"""Which texts are suggested, and which rows a random slice draws."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from tests.sample_data import NEW_TEXTS, TEXTS
from ucpof import Classifier, InputError
from ucpof.data.labels import NO_LABEL
from ucpof.labelling import suggestions
from ucpof.labelling.coverage import cover
from ucpof.tables.labels.random_slice import Draw
from ucpof.training.saving import read_folder

NONE = np.zeros((0, 0), np.float32)


def clusters(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(size=(len(groups), 8))
    return groups, (5 + np.eye(8)[groups] + 0.02 * noise).astype(np.float32)


def test_every_cluster_gets_a_pick_and_labelled_or_certain_ones_wait():
    groups, vectors = clusters([40, 20, 10, 5])
    even = np.ones(len(groups))
    assert groups[cover(vectors, even, NONE, 4)].tolist() == [0, 1, 2, 3]
    assert groups[cover(vectors, even, vectors[:1], 3)].tolist() == [1, 2, 3]
    assert groups[cover(vectors, np.where(groups == 3, 1, 0.01), NONE, 1)].tolist() == [3]


@given(st.integers(0, 1000), st.integers(3, 30))
def test_lazy_picks_cover_as_much_as_those_of_a_plain_greedy_search(seed, count):
    generator = np.random.default_rng(seed)
    vectors, weights = generator.normal(size=(count, 4)), generator.random(count)
    centred = vectors - vectors.mean(0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    kernel, picks = np.exp(2 * (centred @ centred.T - 1)), []
    for pick in cover(vectors, weights, NONE, count + 1):
        totals = [kernel[[*picks, at]].max(0) @ weights for at in range(count)]
        assert totals[pick] == pytest.approx(max(totals))
        picks.append(pick)
    assert sorted(picks) == list(range(count))


@pytest.mark.parametrize("kind", ["embedding", "frequency"])
async def test_a_limit_past_the_candidates_still_lists_each_new_text_once(tiny_folder, monkeypatch, kind):
    monkeypatch.setattr(suggestions, "MAX_CANDIDATES", 5)
    fitted, texts = read_folder(tiny_folder), [*TEXTS, *NEW_TEXTS, *NEW_TEXTS]
    fitted = fitted.with_model(config=fitted.config.updated({"prior.kind": kind}))
    found = await Classifier(fitted).suggest(texts, 100)
    assert sorted(each.index for each in found) == list(range(len(TEXTS), len(TEXTS) + len(NEW_TEXTS)))
    expected = ("varied", True) if kind == "frequency" else ("doubtful", False)
    assert {(each.reason, each.label is None) for each in found} == {expected}
    with pytest.raises(InputError, match="limit"):
        await Classifier(fitted).suggest(texts, 0)


async def test_texts_like_the_marked_ones_are_guessed_to_fit_no_label_and_do_not_come_first(tiny_folder):
    fitted, strays = read_folder(tiny_folder), [f"zzz qqq xxx {n}" for n in range(30)]
    classifier = Classifier(fitted)
    await classifier.add(strays[:15], [NO_LABEL] * 15)
    found = await classifier.suggest(strays + NEW_TEXTS, 100)
    assert {each.label for each in found if each.text in strays} == {NO_LABEL}
    assert sum(each.text in strays for each in found[:10]) <= 1


def test_a_slice_is_uniform_over_rows_whatever_their_texts():
    counts = Counter()
    for seed in range(1000):
        draw = Draw(4, 1, seed)
        for at in range(20):
            draw.offer(at, "thanks" if at % 2 else f"text {at}")
        assert len({code for _, code in draw.rows()}) == 4
        counts.update(at for at, _ in draw.rows())
    assert chisquare([counts[at] for at in range(20)]).pvalue > 0.01
