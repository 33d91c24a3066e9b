"""Expected values are worked out by hand."""

import zlib
from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ucpof.llm import policy_fitting as thresholds
from ucpof.llm.calibration import baseline, label_scores
from ucpof.llm.evidence import Evidence, Weights
from ucpof.llm.gate import entropy, lsfu
from ucpof.llm.policy import Outcomes
from ucpof.model.head import Head, hash_terms, shortlist, tf_idf, vocabulary
from ucpof.scoring.decision import Decision
from ucpof.scoring.logprobs import LabelLogprobs


def logprobs(*labels, ends=()):
    return LabelLogprobs(tuple(tuple(map(log, tokens)) for tokens in labels), tuple(map(log, ends)), (), 0)


def test_entropy_renormalises_the_top_tokens():
    assert entropy(np.log([0.2, 0.1, 0.1])) == pytest.approx(1.5 * log(2))


def test_lsfu():
    assert lsfu(np.array([4.0, 2.5, 3.0]), np.array([0.5, 0.8, 1.0])) == pytest.approx([0, -1, -9], abs=1e-6)


def test_a_labels_score_is_the_geometric_mean_of_its_tokens():
    scored = logprobs([0.9, 0.1], [0.4], ends=[0.3, 0.1])
    assert np.exp(label_scores(scored, end_token=False)) == pytest.approx([0.3, 0.4])
    assert np.exp(label_scores(scored, end_token=True)) == pytest.approx([0.3, 0.2])


def test_the_baseline_is_an_arithmetic_mean():
    assert np.exp(baseline([logprobs([0.9, 0.1]), logprobs([0.5, 0.5])], end_token=False)) == pytest.approx(
        [0.4]
    )


@pytest.mark.parametrize(
    ("weights", "inside"),
    [
        (Weights(1, 0, 0), [0.6, 0.3]),
        (Weights(0, 1, 0), [0.18, 0.72]),  # 0.4/0.8 against 0.2/0.1
        (Weights(0, 1, 0, first_kappa=0), [0.6, 0.3]),
        (Weights(1, 0.5, 0), [0.45, 0.45]),  # 0.6·√0.5 against 0.3·√2
        (Weights(1, 1, 1, reflection_kappa=0.5), [0.1, 0.8]),  # 0.6·0.5·0.1/0.5 against 0.3·2·0.4/0.5
        (Weights(0, 1, 0, temperature=2), [0.3, 0.6]),
    ],
)
def test_the_shortlist_shares_its_prior_mass_and_other_labels_keep_theirs(weights, inside):
    terms = np.log([[0.4, 0.2], [0.8, 0.1], [0.1, 0.4], [0.25, 0.25]])
    decision = Evidence.stack([([0.6, 0.1, 0.3], [0, 2], terms)]).decide(weights)
    assert decision.probabilities[0] == pytest.approx([inside[0], 0.1, inside[1]])
    assert decision.confidence == pytest.approx([max(inside)])


@pytest.mark.parametrize(
    ("prior", "counts", "cap", "expected"),
    [
        ([0.005, 0.9, 0.05, 0.045], [1, 1, 1, 1], 9, (1, 2, 3)),
        ([0.001, 0.996, 0.002, 0.001], [1, 1, 1, 1], 9, (1, 2)),
        ([0.1, 0.4, 0.3, 0.2], [1, 1, 1, 1], 2, (1, 2)),
        ([0.1, 0.4, 0.3, 0.2], [0, 1, 1, 1], 2, (0, 1, 2)),
    ],
)
def test_the_shortlist(prior, counts, cap, expected):
    assert shortlist(np.array(prior), np.array(counts), 0.99, cap) == expected


def test_a_label_without_examples_gets_a_fair_share_of_the_prior():
    prior = Head(np.zeros((4, 1)), np.array([0, 0, 0, -99.0]), np.array([2, 2, 2, 0]), np.zeros((4, 1)))
    assert prior.probabilities(np.ones(1), np.zeros(0), hash_terms("")) == pytest.approx([0.25] * 4)


@given(st.sets(st.integers(-900, 50), min_size=1, max_size=40), st.floats(0, 1))
def test_a_trigger_rate_triggers_that_share(values, rate):
    uncertainty = np.array(sorted(values)) / 100
    assert (uncertainty > thresholds.by_trigger_rate(uncertainty, rate)).sum() == round(rate * len(values))


def outcomes(first, reflected):
    sure = [Decision(np.array(answers), np.eye(2)[answers]) for answers in (first, reflected)]
    return Outcomes(*sure, -np.arange(len(first), dtype=float), np.zeros(len(first), bool))


def test_error_coverage_counts_first_pass_errors_from_the_most_uncertain():
    made = outcomes([1, 0, 1, 0, 0, 1, 0, 1, 0], [0] * 9)
    found = [thresholds.by_error_coverage(made, np.zeros(9, int), coverage) for coverage in (0, 0.4, 0.6, 1)]
    assert found == [1, -2.5, -5.5, -7.5]


def test_the_default_threshold_stops_where_reflection_stops_gaining():
    assert thresholds.by_gain(outcomes([1, 0] * 6, [0] * 10 + [1, 1]), np.zeros(12, int)) == -8.5
    within_chance = outcomes([1, 0] * 3, [0, 0, 0, 0, 1, 1])
    assert thresholds.by_gain(within_chance, np.zeros(6, int)) == 1
    assert thresholds.by_gain(outcomes([0] * 6, [0, 1, 0, 0, 0, 0]), np.zeros(6, int)) == 1


def test_an_unfamiliar_text_flattens_the_prior():
    weights, centroids = np.array([[0.0, 0.0], [0.0, 0.0]]), np.array([[1.0, 0.0], [1.0, 0.0]])
    prior = Head(
        weights, np.array([4.0, 0.0]), np.ones(2), centroids, similarity_quantiles=np.array([0.5, 0.7])
    )
    logits = [prior.logits(np.array([at, 0]), np.zeros(0), hash_terms("")) for at in (0.9, 0.5, 0.3, -0.5)]
    assert [one - other for one, other in logits] == pytest.approx([4, 4, 2, 0.4])


def test_terms_are_words_and_pairs_in_any_case_and_script():
    expected = ["who", "is", "苹", "果", "^ who", "who is", "is 苹", "苹 果"]
    assert hash_terms("WHO, is 苹果?").tolist() == [zlib.crc32(term.encode()) for term in expected]


def test_tf_idf_keeps_the_terms_that_two_texts_have():
    terms, idf = vocabulary([np.array([7, 7, 3, 9]), np.array([3, 7]), np.array([3, 5])], 10)
    assert (terms.tolist(), idf) == ([3, 7], pytest.approx([1, 1 + log(4 / 3)]))
    assert vocabulary([np.array([7, 3]), np.array([3, 7]), np.array([7])], 1)[0].tolist() == [7]

    positions, values = tf_idf(np.array([7, 1, 3, 7]), terms, np.array([3, 4 / (1 + log(2))]))
    assert (positions.tolist(), values) == ([0, 1], pytest.approx([0.6, 0.8]))
