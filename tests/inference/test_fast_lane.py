"""Answers from the prior alone, where it is sure."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.changes import head_alone
from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from tests.scripted_model import ScriptedModel, asked
from tests.training.simulation import simulate
from ucpof import Classifier, Config, ConfigError, InputError, Traces, tune
from ucpof.evaluation.audits import calidist
from ucpof.llm.policy_fitting import fast_lane_threshold, fit_policy
from ucpof.model.scorer import Rules
from ucpof.scoring.decision import Decision, OneLabel
from ucpof.training.saving import read_folder, write_folder

LANE = {"fast_lane.max_loss": 0.005}
TRUTH = dict(zip([*TEXTS, *NEW_TEXTS], [*LABELS, *NEW_LABELS], strict=True))


def knows_all(prompt, name):
    return [0.9 if TRUTH.get(asked(prompt), "").replace("_", " ") == name else 0.05]


@pytest.fixture
async def model(tiny_config, tmp_path):
    """It mends every mistake of the prior. Its classifier is in `tmp_path`."""
    model = ScriptedModel(knows_all)
    fitted = await model.fit(TEXTS, LABELS, config=tiny_config, validation=(NEW_TEXTS, NEW_LABELS))
    fitted.save(tmp_path)
    return model


def test_the_threshold_lies_between_the_last_text_to_skip_and_the_first_that_needs_the_model():
    prior = np.array([[0.9, 0.1], [0.6, 0.4], [0.8, 0.2], [0.7, 0.3]])

    def floor(truth):
        return fast_lane_threshold(
            OneLabel.decide(prior), Decision(np.array(truth), np.eye(2)[truth]), np.array(truth), 0.005
        )

    assert floor([0, 0, 0, 1]) == pytest.approx(0.75)
    assert floor([0, 0, 0, 0]) == pytest.approx(0.6, abs=1e-3)
    assert floor([1, 0, 0, 0]) is None


def test_a_prior_that_is_likelier_wrong_than_right_never_takes_it():
    prior = np.array([[0.9, 0.05, 0.05], [0.4, 0.3, 0.3]])
    assert (
        fast_lane_threshold(
            OneLabel.decide(prior), Decision(np.array([0, 0]), prior), np.array([0, 0]), 0.005
        )
        == 0.5
    )


@given(st.integers(0, 100), st.floats(0.001, 0.04))
def test_a_larger_allowance_never_skips_fewer_texts(seed, max_loss):
    table = simulate(seed, 60, ease=2)
    full = table.outcomes(fit_policy(table, Config())).reflected
    strict, loose = (
        fast_lane_threshold(OneLabel.decide(table.first.prior), full, table.truth, n * max_loss) or 2
        for n in (1, 2)
    )
    assert loose <= strict


def test_on_new_texts_it_skips_most_and_keeps_to_its_allowance():
    new, losses, skipped = simulate(99, 20_000), [], []
    for seed in range(10):
        rules = fit_policy(simulate(seed, 200), Config.load("cpu", LANE | {"gate.trigger_rate": 0.3}))
        with_lane, without = (
            new.outcomes(each) for each in (rules, Rules(policy=replace(rules.policy, fast_lane=None)))
        )
        right = [
            np.mean(each.at(rules.policy.threshold).answers == new.truth) for each in (without, with_lane)
        ]
        losses.append(right[0] - right[1])
        skipped.append(with_lane.skipped.mean())
    assert 0 < np.mean(losses) < 0.005
    assert np.mean(skipped) > 0.5


async def test_a_sure_text_never_reaches_the_model_and_the_others_are_answered_as_before(model, tmp_path):
    before = await model.load(tmp_path).classify_many(NEW_TEXTS)
    assert all(prediction.uncertainty is not None for prediction in before)
    tuning = tune(tmp_path, fast_lane=0.005)
    async with model.load(tmp_path) as classifier:
        model.prompts.clear()
        after = await classifier.classify_many(NEW_TEXTS)

    skipped = {text for text, each in zip(NEW_TEXTS, after, strict=True) if each.uncertainty is None}
    assert 0 < len(skipped) < len(NEW_TEXTS)
    assert set(NEW_TEXTS) - {asked(prompt) for prompt in model.prompts} == skipped
    assert tuning.skip_rate == pytest.approx(len(skipped) / len(NEW_TEXTS))
    assert tuning.tokens_per_text == pytest.approx(np.mean([each.tokens for each in after]))
    assert tuning.trigger_rate == pytest.approx(np.mean([each.reflected for each in after]))
    traces = Traces.load(tmp_path)
    replayed = dict(zip(traces.texts, traces.replay(), strict=True))
    for text, old, new in zip(NEW_TEXTS, before, after, strict=True):
        assert new.probabilities == pytest.approx(replayed[text].probabilities, abs=1e-4)
        if text in skipped:
            assert (new.tokens, new.reflected, new.neighbors, new.first_label) == (0, False, (), new.label)
        else:
            assert new.probabilities == pytest.approx(old.probabilities, abs=1e-4)


async def test_it_stays_through_other_tuning_and_turning_it_off_restores_the_classifier(model, tmp_path):
    fingerprint = read_folder(tmp_path).fingerprint
    tune(tmp_path, fast_lane=0.005)
    assert read_folder(tmp_path).fingerprint != fingerprint
    assert tune(tmp_path, trigger_rate=0.5).skip_rate > 0
    assert tune(tmp_path, fast_lane=0).skip_rate == 0
    assert read_folder(tmp_path).fingerprint == fingerprint


async def test_its_answers_abstain_too_and_no_distractor_moves_them(model, tmp_path):
    tune(tmp_path, review_rate=0.5)
    fitted = read_folder(tmp_path)
    write_folder(head_alone(fitted), tmp_path)
    predictions = await model.load(tmp_path).classify_many(NEW_TEXTS)
    unsure = [
        each for each in predictions if each.confidence < fitted.model.calibration.abstention.confidence
    ]
    assert unsure
    assert all(each.abstained for each in unsure)
    assert set((await model.audit(calidist, tmp_path, NEW_TEXTS, NEW_LABELS)).flip_rates.values()) == {0}


@pytest.mark.parametrize(
    ("arguments", "settings"),
    [
        ({"label_set": ["a", "b"]}, {"prior.kind": "frequency"}),
        ({"texts": TEXTS, "labels": LABELS, "label_set": ["unseen"]}, {}),
        ({"texts": TEXTS, "labels": LABELS}, {"prior.kind": "frequency"}),
        ({"choices": []}, {}),
    ],
)
async def test_it_is_refused_where_the_prior_cannot_answer_every_label(tiny_config, arguments, settings):
    with pytest.raises(ConfigError, match="fast lane"):
        await Classifier.fit(**arguments, config=tiny_config.updated(LANE | settings))


def test_points_typed_in_place_of_a_share_are_refused(own_folder):
    with pytest.raises(ConfigError, match=r"half a point of accuracy is 0\.005"):
        tune(own_folder, fast_lane=0.5)


async def test_too_few_traces_give_no_lane_and_say_so(tiny_config, tmp_path):
    classifier = await Classifier.fit(TEXTS, LABELS, config=tiny_config.updated(LANE | {"fitting.traces": 5}))
    assert "there is no fast lane" in classifier.summary
    classifier.save(tmp_path)
    with pytest.raises(InputError, match="needs 20 measured rows, and there are 5"):
        tune(tmp_path, fast_lane=0.01)
