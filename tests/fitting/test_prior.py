"""The prior's regression, whatever the embedder's spread and the number of examples."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from ucpof.config.sections import PriorSettings
from ucpof.fitting import regression
from ucpof.fitting.prior import Training

NO_TERMS = np.zeros(0, np.int64)


def blobs(labels, count, noise, shift=0.0):
    """Unit vectors around one centre a label. `shift` squeezes them all into a narrow cone."""
    generator = np.random.default_rng(0)
    truth = np.arange(count) % labels
    vectors = generator.normal(size=(labels, 32))[truth] + noise * generator.normal(size=(count, 32))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors = np.column_stack([vectors, np.full(count, shift)]) / np.hypot(1, shift)
    return vectors.astype(np.float32), truth


def test_an_embedder_with_a_narrow_cone_gives_the_same_prior_as_a_wide_one():
    def chances(shift):
        vectors, truth = blobs(4, 60, 2, shift)
        training = Training(PriorSettings(words=False), 40, vectors[:40], [NO_TERMS] * 40, truth[:40])
        prior = training.fit(np.ones(40, bool))
        return np.array([prior.probabilities(vector, NO_TERMS) for vector in vectors[40:]])

    assert chances(0).max(axis=1).mean() > 0.6
    assert chances(4) == pytest.approx(chances(0), abs=0.01)


@pytest.mark.parametrize("labels", [2, 12])
def test_fitting_in_batches_finds_what_scikit_learns_regression_does(monkeypatch, labels):
    monkeypatch.setattr(regression, "_MOST_SCORES", 0)
    vectors, truth = blobs(labels, 3000, 2.5)
    weights, bias = regression.regress(vectors[:2000], truth[:2000])
    exact = LogisticRegression(C=30, max_iter=1000).fit(vectors[:2000], truth[:2000])
    assert np.mean((vectors[2000:] @ weights.T + bias).argmax(1) == exact.predict(vectors[2000:])) > 0.97
