"""The arithmetic of multi-label decisions, against hand calculations and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from ucpof.llm.evidence import MultiLabelEvidence, Weights
from ucpof.llm.weights import FIRST, fit_weights
from ucpof.scoring.arrays import from_mask, to_mask
from ucpof.scoring.decision import Cutoff
from ucpof.scoring.metrics import f1_of_sets
from ucpof.scoring.multi_label import best_threshold, fit_offsets, to_masks, to_matrix
from ucpof.training import regression


@given(st.lists(st.sets(st.integers(0, 199)), min_size=1, max_size=5))
def test_a_mask_holds_any_set_of_labels(sets):
    matrix = np.array([[at in own for at in range(200)] for own in sets])
    assert to_masks(matrix).tolist() == list(map(to_mask, sets))
    assert (to_matrix(map(to_mask, sets), 200) == matrix).all()
    assert [set(from_mask(mask)) for mask in to_masks(matrix)] == sets


def test_a_decision_by_hand():
    """Label 1 has odds of 1. The model gives odds of 9, and of 2.25 without the text."""
    evidence = MultiLabelEvidence.stack([([0.9, 0.5, 0.2], [1], [np.log([9]), np.log([2.25])])])
    decision = evidence.decide(Weights(first=0.5, reflection=0), Cutoff(0.4))
    assert decision.probabilities[0] == pytest.approx([0.9, 2 / 3, 0.2])
    assert (from_mask(decision.answers[0]), decision.best[0]) == ((0, 1), 0)
    assert decision.confidence[0] == pytest.approx(0.9 * 2 / 3 * 0.8)
    assert evidence.uncertainty(np.array([2.0]), decision)[0] == pytest.approx(np.log10(2 * 0.5**2))
    assert from_mask(evidence.decide(Weights(), Cutoff(0.4, (-5, -5, np.log(4)))).answers[0]) == (2,)


def sample(seed, shift=0.0):
    generator = np.random.default_rng(seed)
    scores = generator.normal(-2, 2, (1500, 6))
    return scores, generator.random(scores.shape) < expit(scores + shift), generator


def test_the_threshold_of_calibrated_probabilities_is_half_the_best_f1():
    scores, truth, _ = sample(0)
    threshold = best_threshold(expit(scores), truth)
    assert threshold == pytest.approx(
        f1_score(truth, expit(scores) >= threshold, average="micro") / 2, abs=0.03
    )


def test_offsets_find_the_labels_that_are_commoner_in_use():
    shift = np.array([1.5, 0, 0, 0, 0, -1])
    assert fit_offsets(*sample(1, shift)[:2]) == pytest.approx(shift, abs=0.25)


@pytest.mark.parametrize("knows", [0, 1])
def test_the_model_gets_the_weight_that_it_earns(knows):
    scores, truth, generator = sample(2)
    said = 2 * generator.normal(knows * (2 * truth - 1))
    evidence = MultiLabelEvidence.stack(
        [(expit(row), range(6), [own]) for row, own in zip(scores, said, strict=True)]
    )
    weights = fit_weights(evidence, to_masks(truth), FIRST)
    assert weights.first == pytest.approx(knows, abs=0.1)
    assert evidence.checked(weights, to_masks(truth)) == (weights if knows else Weights(1, 0, 0))


def test_both_f1_scores_are_scikit_learns():
    scores, truth, _ = sample(3)
    for (value, (low, high)), kind in zip(
        f1_of_sets(truth[:200], scores[:200] > 0), ("macro", "micro"), strict=True
    ):
        assert value == pytest.approx(f1_score(truth[:200], scores[:200] > 0, average=kind))
        assert low < value < high


@given(st.integers(0, 1000), st.sampled_from([3, 30, 300]), st.sampled_from([0, 40]))
def test_the_regression_is_one_logistic_regression_a_label(seed, rows, rare):
    """With rare features among the others, labels with a single text, and more labels than go at once."""
    generator = np.random.default_rng(seed)
    shares = generator.permutation([1.0] * 6 + [0.05] * rare)
    features = (
        generator.normal(size=(rows, len(shares))) * (generator.random((rows, len(shares))) < shares) / 2
    )
    truth = features @ generator.normal(size=(len(shares), 70)) > generator.uniform(-1, 4, 70)
    truth[0], truth[1] = True, False
    weights, bias = regression.regress(features.astype(np.float32), truth)
    for at in 0, 34, 69:
        expected = LogisticRegression(C=30, tol=1e-8, max_iter=1000).fit(features, truth[:, at])
        found = expit(features @ weights[at] + bias[at])
        assert found == pytest.approx(expected.predict_proba(features)[:, 1], abs=0.02)
