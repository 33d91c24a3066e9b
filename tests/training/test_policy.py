from dataclasses import astuple, replace

import numpy as np
import pytest

from tests.training.simulation import TRUE_WEIGHTS, simulate
from ucpof import Config
from ucpof.llm.evidence import Weights
from ucpof.llm.gate import NEVER
from ucpof.llm.policy import Outcomes, Policy
from ucpof.llm.policy_fitting import by_gain, fit_policy
from ucpof.model.scorer import Rules
from ucpof.scoring.decision import Decision
from ucpof.scoring.metrics import ece
from ucpof.training.rules import set_rules


def test_fitting_finds_the_true_weights_and_drops_useless_content_free_texts():
    policy = fit_policy(simulate(0, 5000, ease=1.5), Config()).policy
    assert astuple(policy.reflected)[:5] == pytest.approx(astuple(TRUE_WEIGHTS)[:5], abs=0.1)
    assert (policy.first.reflection, policy.needs_content_free) == (0, False)


def test_content_free_texts_stay_where_they_help():
    table = simulate(0, 300, ease=1.5, weights=replace(TRUE_WEIGHTS, reflection_kappa=1))
    assert fit_policy(table, Config()).policy.reflected.reflection_kappa > 0.8


def test_a_pass_that_misleads_gets_no_weight_and_never_triggers():
    policy = fit_policy(simulate(0, 2000, ease=1.5, weights=Weights(1, 0.5, -1)), Config()).policy
    assert (policy.reflected.reflection, policy.threshold) == (0, 1)


def test_few_traces_leave_the_weights_unfitted():
    policy = fit_policy(simulate(0, 10), Config()).policy
    assert (policy.first, policy.reflected) == (Weights(1, 0.5, 0, 1, 1), Weights(1, 0.5, 0.5, 1, 1))


def test_temperatures_mend_overconfidence_and_change_no_answer():
    table, loud = simulate(0, 3000, ease=1.5), Policy(Weights(4, 1.2, 0), Weights(4, 1.2, 4.8, 1, 0))
    tuned = set_rules(table, loud, Config.load("cpu", {"gate.trigger_rate": 0.5}))
    before, after = (
        table.decide(Rules(policy=replace(loud, threshold=tuned.policy.threshold))),
        table.decide(tuned),
    )
    right = before.answers == table.truth
    assert after.answers.tolist() == before.answers.tolist()
    assert ece(after.confidence, right) < 0.03 < 0.15 < ece(before.confidence, right)
    assert tuned.policy.reflected.temperature == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize(
    ("fixed", "broken", "reflects"), [(5, 5, False), (4, 0, False), (5, 0, True), (12, 3, True)]
)
def test_reflection_stays_off_unless_its_gain_is_more_than_chance(fixed, broken, reflects):
    truth = np.zeros(100, int)
    first, reflected = np.zeros((2, 100), int)
    first[:fixed], reflected[fixed : fixed + broken] = 1, 1
    decisions = (Decision(answers, np.eye(2)[answers]) for answers in (first, reflected))
    uncertainty = np.where(np.arange(100) < fixed + broken, 0.0, -2.0)
    assert (by_gain(Outcomes(*decisions, uncertainty, np.zeros(100, bool)), truth) < NEVER) == reflects
