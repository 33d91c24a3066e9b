"""Length penalties, CaliDist, votes and B-score. Expected values are worked out by hand."""

from math import e, log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ucpof.config.methods import UNPENALISED, Penalty
from ucpof.llm.audits import calidist
from ucpof.llm.audits.b_score import Verifier, b_scores
from ucpof.llm.audits.calidist import CaliDist, reliability, shrink_factor
from ucpof.llm.calibration import baseline, label_scores
from ucpof.scoring.logprobs import LabelLogprobs


@pytest.mark.parametrize(
    ("form", "alpha", "tokens", "divisor"),
    [
        ("none", 1, 7, 1),
        ("mean", 2, 7, 7),
        ("power", 0.5, 9, 3),
        ("gnmt", 2, 7, 4),
        ("gnmt", 0.6, 1, 1),
        ("linear", 5, 3, 8),
        ("log", 1, 1, 0.693147),
        ("log", 2, 6, 3.786566),
        ("piecewise", 0.5, 2, 2),
        ("piecewise", 0.5, 12, 6),
    ],
)
def test_each_length_penalty(form, alpha, tokens, divisor):
    logprobs = LabelLogprobs(((-12 / tokens,) * tokens,), (), (), 0)
    assert label_scores(logprobs, False, Penalty(form, alpha)) == pytest.approx([-12 / divisor])


def test_a_scored_end_token_may_be_left_out_of_the_length():
    logprobs = LabelLogprobs(((-1.0, -2.0),), (-3.0,), (), 0)
    scores = [label_scores(logprobs, True, Penalty(counts_end=counts))[0] for counts in (True, False)]
    assert scores == [-2, -3]


def test_an_unnormalised_baseline_averages_whole_label_probabilities():
    probes = [LabelLogprobs(((log(a), log(b)),), (), (), 0) for a, b in ((0.5, 0.2), (0.6, 0.5))]
    assert np.exp(baseline(probes, False, UNPENALISED)) == pytest.approx([0.2])


def test_reliability():
    # μ = (0 + 0.6 + 0)/3 = 0.2 and δ = |0.9 - 0.7| = 0.2.
    assert reliability(0.9, np.array([0.8, 0.6, 0.7]), np.array([False, True, False])) == pytest.approx(4)


def test_calidist_scales_the_confidence_by_a_sigmoid_of_the_scaled_reliability():
    # λ = 1, 4, 5 and 99 lie at 0, 2, 3 and 10 on the scale.
    calibrated = CaliDist(low=2, high=12, alpha=2, beta=log(3)).calibrate(
        np.full(4, 0.8), np.array([1, 4, 5, 99])
    )
    assert calibrated == pytest.approx([0.08, 0.4, 0.6, 0.8 * 6561 / 6562])


def test_a_confidence_that_does_not_move_neither_squeezes_the_scale_nor_hides_a_flip():
    cases = [(1, False), (0.9, False), (0.5, False), (1, True)]
    steadiness = np.array([reliability(1, np.array([after]), np.array([flip])) for after, flip in cases])
    assert steadiness == pytest.approx([50, 10, 2, 0])
    right, confidence = np.array([True, True, False, False]), np.ones(4)
    calibrated = CaliDist.fit(confidence, steadiness, right).calibrate(confidence, steadiness)
    assert calibrated == pytest.approx([1, 1, 0, 0], abs=0.02)


def test_the_shrink_factor():
    assert shrink_factor(np.array([1, 0.5]), np.array([False, True])) == pytest.approx(0.4)
    assert shrink_factor(np.array([0.5]), np.array([True])) == 1


def test_confidence_from_votes():
    counts = np.array([[1, 2, 1, 0], [0, 4, 0, 0], [2, 0, 0, 2]])
    assert calidist.self_consistency(counts) == pytest.approx([0.5, 1, 0.5])
    assert calidist.first_second_distance(counts) == pytest.approx([0.25, 1, 0])
    assert calidist.vote_entropy(counts) == pytest.approx([1 - 1.5 * log(2) / log(3), 1, 0])


def test_b_score():
    single, multi = np.eye(3)[[0, 0, 0, 1]], np.eye(3)[[0, 1, 2, 2]]
    assert b_scores(single, multi) == pytest.approx([0.5, 0, -0.5])


def test_verification_needs_both_thresholds_where_each_catches_another_mistake():
    confidence, b_score = np.array([0.9, 0.8, 0.95, 0.2]), np.array([0.0, 0.1, 0.7, 0.0])
    right = np.array([True, True, False, False])
    both = Verifier.fit(confidence, b_score, right)
    assert (both.confidence, both.b_score) == pytest.approx((0.5, 0.4))
    assert both.accepts(confidence, b_score).tolist() == right.tolist()
    assert Verifier.fit(confidence, None, right) == Verifier(0.5, 1.0)


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(-1, 1), st.booleans()), min_size=1, max_size=12))
def test_no_pair_of_thresholds_verifies_better_than_the_fitted_one(rows):
    confidence, b_score, right = (np.round(column, 2) for column in np.transpose(rows))
    best = max(
        (Verifier(floor, ceiling).accepts(confidence, b_score) == right).sum()
        for floor in [*confidence, e]
        for ceiling in b_score
    )
    assert (Verifier.fit(confidence, b_score, right == 1).accepts(confidence, b_score) == right).sum() == best
