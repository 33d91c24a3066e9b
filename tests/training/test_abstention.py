import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, binom

from tests.training.simulation import as_trace_set, simulate
from ucpof import Config, InputError
from ucpof.llm.policy_fitting import fit_policy
from ucpof.scoring.risk_bound import accept_most_confident, answers_needed, forecast_errors, holds
from ucpof.training.abstention import fit_abstention

BOUND = Config.load("cpu", {"abstention.max_error": 0.05})


def fit(table, config=BOUND):
    rules = fit_policy(table, config)
    return rules, fit_abstention(as_trace_set(table), rules, config)


def served(table, rules, rule):
    """The share of answers that is accepted, and the share of those that is wrong."""
    decision = table.decide(rules)
    accepted = ~rule.abstains(decision.confidence, table.centroid_similarity)
    return accepted.mean(), (decision.answers != table.truth)[accepted].mean()


def test_five_percent_needs_71_answers_without_an_error_and_153_with_two():
    assert (answers_needed(0.05), answers_needed(0.05, 2)) == (71, 153)


def test_the_evidence_is_the_mean_likelihood_ratio_and_is_never_bolder_than_clopper_pearson():
    errors, rates = np.arange(301), np.linspace(0, 0.05, 5001)
    ratios = np.exp(binom.logpmf(errors[:20, None], 300, rates) - binom.logpmf(errors[:20, None], 300, 0.05))
    proven = holds(errors, 300, 0.05)
    assert proven[:20].tolist() == (ratios.mean(1) >= 10).tolist()
    assert 0 < proven.sum() < (beta.ppf(0.9, errors[:-1] + 1, 300 - errors[:-1]) <= 0.05).sum()


@given(st.integers(0, 3000), st.integers(1, 10**5), st.floats(0.001, 0.9), st.floats(0, 0.09))
def test_what_proves_a_limit_proves_every_looser_one(errors, right, limit, more):
    assert holds(errors, errors + right, limit + more) >= holds(errors, errors + right, limit)


@pytest.mark.parametrize("chance", [lambda rank: 0.101 + 0 * rank, lambda rank: 0.101 + 0.1 * rank**4])
def test_trying_three_limits_after_every_hundred_rows_keeps_the_confidence(chance):
    generator, broken = np.random.default_rng(0), 0
    for _ in range(60):
        rank = generator.random(1200)
        confidence, wrong = 1 - 0.3 * rank**3, generator.random(1200) < chance(rank)
        broken += any(
            accept_most_confident(confidence[:n], wrong[:n], 1 - confidence[:n], limit)
            for n in range(100, 1201, 100)
            for limit in (0.05, 0.08, 0.1)
        )
    assert broken <= 6


@pytest.mark.parametrize(
    "chance", [lambda rank: 0.0501 + 0 * rank, lambda rank: 0.2 * rank, lambda rank: 0.6 * rank**4]
)
def test_at_most_one_risk_bound_in_ten_is_broken_however_errors_follow_confidence(chance):
    generator, fine, broken = np.random.default_rng(0), np.linspace(0, 1, 10_001), 0
    risk = np.cumsum(chance(fine)) / np.arange(1, len(fine) + 1)
    for _ in range(500):
        rank = np.sort(generator.random(400))
        accepted = accept_most_confident(
            1 - 0.3 * rank**3, generator.random(400) < chance(rank), 0.3 * rank**3, 0.05
        )
        broken += accepted and risk[fine.searchsorted(rank[accepted - 1])] > 0.05
    assert broken / 500 <= 0.1


def test_equal_confidences_are_accepted_together_or_not_at_all():
    wrong = np.arange(300) >= 200
    assert accept_most_confident(np.full(300, 0.99), wrong, np.full(300, 0.01), 0.05) == 0


def test_the_forecast_sees_through_a_confidence_that_wrong_labels_have_flattened():
    # With ε = 0.02 and γ = 2, odds of 1 and 3 give errors of 0.02 + 0.98·(1/2 and 1/10).
    confidence = np.repeat([0.5, 0.75, 1.0], 1000)
    wrong = np.concatenate([np.arange(1000) < errors for errors in (510, 118, 20)])
    assert forecast_errors(confidence, wrong, confidence[::1000], 0.05) == pytest.approx([0.51, 0.118, 0.02])


# With an ease of 6, about 88% of answers are right; with 15, about 95%.
@pytest.mark.parametrize(
    ("ease", "noise", "traces", "worlds", "least_made"),
    [(6, 0, 800, 20, 0.9), (6, 0.02, 2000, 8, 0.6), (15, 0.02, 800, 20, 0.33)],
)
def test_the_whole_chain_keeps_the_risk_bound_and_accepts_answers_despite_noisy_labels(
    ease, noise, traces, worlds, least_made
):
    traffic, results = simulate(10**6, 20_000, ease=ease), []
    for seed in range(worlds):
        try:
            results.append(served(traffic, *fit(simulate(seed, traces, ease=ease, noise=noise))))
        except InputError:
            continue
    accepted, risk = np.transpose(results)
    assert (risk > 0.05).sum() <= binom.ppf(0.95, worlds, 0.1)
    assert len(results) >= least_made * worlds
    assert accepted.mean() > 0.4


def test_too_few_traces_say_how_many_are_needed():
    with pytest.raises(InputError, match=r"at least 71 different rows .* and 153 if two are\. There are 30"):
        fit(simulate(0, 30))
    table = simulate(0, 90, ease=60)
    table.truth[0] = (table.truth[0] + 1) % 4
    with pytest.raises(InputError, match=r"90 validation rows are too few .* about [12]\d\d"):
        fit(table)
    with pytest.raises(InputError, match="more rows will not help"):
        fit(simulate(0, 300, noise=0.3))


@pytest.mark.parametrize("rate", [0.01, 0.2, 0.9])
def test_a_review_rate_abstains_on_that_share_of_new_texts(rate):
    rules, rule = fit(simulate(0, 2000), Config.load("cpu", {"abstention.review_rate": rate}))
    assert 1 - served(simulate(1, 20_000), rules, rule)[0] == pytest.approx(rate, abs=0.005 + rate / 15)


def test_a_text_far_from_every_label_abstains_however_confident():
    _, rule = fit(simulate(0, 2000))
    assert rule.abstains(np.array([1.0, 1.0]), np.array([0.7, 0.3])).tolist() == [False, True]
