"""The prior's regression, whatever the embedder's spread and the number of examples."""

import asyncio

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from ucpof.config.settings import PriorSettings
from ucpof.system.progress import quiet
from ucpof.training import regression
from ucpof.training.head import CrossFit, Fold, Training, best_features, split

NO_TERMS = np.zeros(0, np.int64)


def blobs(labels, count, noise, shift=0.0):
    """Unit vectors around one centre a label. `shift` squeezes them all into a narrow cone."""
    generator = np.random.default_rng(0)
    truth = np.arange(count) % labels
    vectors = generator.normal(size=(labels, 32))[truth] + noise * generator.normal(size=(count, 32))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors = np.column_stack([vectors, np.full(count, shift)]) / np.hypot(1, shift)
    return vectors.astype(np.float32), truth


def training(vectors, leading_features, truth):
    return Training(
        PriorSettings(words=False), len(truth), vectors, leading_features, [NO_TERMS] * len(truth), truth
    )


def chosen_prior(vectors, leading_features, truth):
    rows = training(vectors, leading_features, truth)
    splits = split(rows, dict.fromkeys(range(len(truth)), frozenset()))
    chosen, calibration = asyncio.run(best_features(rows, splits, quiet))
    return calibration.final(chosen.fit())


def noise(count, seed):
    return normalize(np.random.default_rng(seed).normal(size=(count, 33))).astype(np.float32)


def test_leading_features_that_tell_the_labels_apart_are_read():
    (leading_features, truth), vectors = blobs(4, 160, 1), noise(160, 1)
    prior = chosen_prior(vectors[:60], leading_features[:60], truth[:60])
    answers = [prior.logits(*pair, NO_TERMS).argmax() for pair in zip(vectors, leading_features, strict=True)]
    assert np.mean(answers[60:] == truth[60:]) > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_leading_features_that_say_nothing_leave_the_prior_as_it_is_without_them(seed):
    vectors, truth = blobs(4, 60, 2)
    prior, plain = (chosen_prior(vectors, each, truth) for each in (noise(60, seed + 1), vectors[:, :0]))
    assert not prior.leading_weights.size
    assert prior.weights == pytest.approx(plain.weights)


def test_the_choice_compares_each_examples_own_log_probability():
    vectors, truth = blobs(3, 12, 2)
    rows = training(vectors, noise(12, 1), truth)
    prior = rows.fit(np.ones(12, bool))
    expected = [prior.probabilities(vectors[at], rows.leading[at], NO_TERMS)[truth[at]] for at in (7, 2)]
    assert CrossFit(
        [Fold([7, 2], np.ones(rows.examples, bool), rows, prior)]
    ).log_probabilities().tolist() == pytest.approx(np.log(expected).tolist())


def test_too_few_examples_to_judge_by_go_without_leading_features():
    leading_features, truth = blobs(2, 19, 0.1)
    assert not chosen_prior(noise(19, 1), leading_features, truth).leading_weights.size


def test_an_embedder_with_a_narrow_cone_gives_the_same_prior_as_a_wide_one():
    def probabilities(shift):
        vectors, truth = blobs(4, 60, 2, shift)
        prior = training(vectors[:40], vectors[:40, :0], truth[:40]).fit(np.ones(40, bool))
        return np.array([prior.probabilities(vector, vector[:0], NO_TERMS) for vector in vectors[40:]])

    assert probabilities(0).max(axis=1).mean() > 0.6
    assert probabilities(4) == pytest.approx(probabilities(0), abs=0.01)


@pytest.mark.parametrize("labels", [2, 12])
def test_fitting_in_batches_finds_what_scikit_learns_regression_does(monkeypatch, labels):
    monkeypatch.setattr(regression, "MAX_SCORES", 0)
    vectors, truth = blobs(labels, 3000, 2.5)
    weights, bias = regression.regress(vectors[:2000], truth[:2000])
    exact = LogisticRegression(C=30, max_iter=1000).fit(vectors[:2000], truth[:2000])
    assert np.mean((vectors[2000:] @ weights.T + bias).argmax(1) == exact.predict(vectors[2000:])) > 0.97
