from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import brier_score_loss, f1_score, roc_auc_score

from ucpof.evaluation.metrics import _brier
from ucpof.scoring import metrics


def row(probabilities, truth):
    return SimpleNamespace(
        truth=truth, prediction=SimpleNamespace(probabilities=dict(enumerate(probabilities)), labels=None)
    )


@given(st.integers(0, 1000))
def test_metrics_equal_scikit_learns_and_scipys(seed):
    generator = np.random.default_rng(seed)
    probabilities, truth = generator.dirichlet(np.ones(5), 40), generator.integers(4, size=40)
    answers, scores = probabilities.argmax(1), generator.integers(5, size=40).astype(float)
    right = int((answers == truth).sum())
    assert metrics.macro_f1(truth, answers) == pytest.approx(f1_score(truth, answers, average="macro"))
    scores_by_row = [_brier(row(each, true)) for each, true in zip(probabilities, truth, strict=True)]
    assert np.mean(scores_by_row) == pytest.approx(brier_score_loss(truth, probabilities, labels=range(5)))
    assert metrics.auroc(scores, truth > 1) == pytest.approx(roc_auc_score(truth > 1, scores))
    assert metrics.wilson(right, 40) == pytest.approx(
        tuple(binomtest(right, 40).proportion_ci(method="wilson")), abs=1e-6
    )


def test_ece_weighs_each_bins_gap_by_its_size():
    confidence, right = np.array([1.0, 0.92, 0.96, 0.55]), np.array([True, True, False, True])
    assert metrics.ece(confidence, right) == pytest.approx(0.75 * (0.96 - 2 / 3) + 0.25 * 0.45)


def test_auroc_is_undefined_without_errors():
    assert metrics.auroc(np.array([1.0, 2.0]), np.array([False, False])) is None


def test_a_true_label_that_the_classifier_lacks_has_probability_zero():
    assert _brier(row([0.5, 0.5], 2)) == pytest.approx(1.5)


def test_the_macro_f1_interval_is_near_the_binomial_one_for_two_even_labels():
    truth = np.arange(400) % 2
    answers = np.where(np.arange(400) < 80, 1 - truth, truth)
    assert metrics.macro_f1_interval(truth, answers) == pytest.approx((0.8 - 0.039, 0.8 + 0.039), abs=0.008)
