"""Texts that fit no label: the class where some are marked, and the default rule where none is."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sample_data import MULTI_LABELS, MULTI_TEXTS
from tests.training.test_without_labels import POOL, PREFIX, STRAYS, WORDS, messages
from ucpof import NO_LABEL, Classifier, Config, UcpofClassifier
from ucpof.data.measurements import HeadResult, Trace
from ucpof.llm.evidence import Evidence, Weights
from ucpof.model.scorer import Rules, Scorer
from ucpof.scoring.arrays import softmax
from ucpof.scoring.calibration import fit_temperature_and_offset
from ucpof.scoring.decision import NO_FIT, OneLabel, with_no_label
from ucpof.training.abstention import fit_abstention
from ucpof.training.trace_set import TraceSet
from ucpof.training.trainer import plan_stages

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def fast(tiny_config):
    return tiny_config.updated({"fast_lane.max_loss": "all", "embedder.prefix": PREFIX})


def marked(count=30):
    texts, labels = messages(count, seed=4)
    return texts + STRAYS[3:], labels + [NO_LABEL] * len(STRAYS[3:])


@given(st.lists(st.floats(-3, 3), min_size=3, max_size=6, unique=True), st.floats(0.7, 3))
def test_it_is_tempered_and_decided_like_a_last_label(scores, temperature):
    expected = softmax(np.array([scores]) / temperature)
    decision = OneLabel.decide(softmax(np.array([scores]))[:, :-1], temperature)
    np.testing.assert_allclose(with_no_label(decision.probabilities), expected, atol=1e-9)
    assert decision.confidence[0] == pytest.approx(expected.max())


def test_no_temperature_gives_it_a_probability_where_it_was_not_learnt():
    assert OneLabel.decide(np.array([[0.1, 0.2, 0.7]]), 20).no_label == 0


def test_a_language_model_shares_out_what_the_class_leaves():
    evidence = Evidence.stack([([0.3, 0.3], [0, 1], [np.array([lead, 0])]) for lead in (0.0, np.log(5))])
    decision = evidence.decide(Weights(first=1.0))
    assert decision.answers.tolist() == [NO_FIT, 0]
    assert decision.confidence == pytest.approx([0.4, 0.5])


def test_calibration_finds_the_temperature_and_the_offset_that_the_truth_was_drawn_with():
    generator = np.random.default_rng(0)
    scores = 3 * generator.normal(size=(5000, 4))
    truth = (scores / 2 + [0, 0, 0, -1] + generator.gumbel(size=scores.shape)).argmax(1)
    assert fit_temperature_and_offset(scores, truth) == pytest.approx((2, -1), abs=0.15)


def test_marked_texts_are_held_out_and_never_fine_tuned_on():
    labels = np.append(np.repeat([0, 1, NO_FIT], 30), [0, 1, NO_FIT])
    plan = plan_stages(labels, np.full(93, 10), 90, {row: frozenset([row]) for row in range(90)}, 0)
    assert sorted(np.concatenate([fold.held_out for fold in plan.folds])) == list(range(90))
    assert set(labels[np.concatenate([stage.batches for stage in (*plan.folds, plan.final)])].ravel()) == {
        0,
        1,
    }


@pytest.mark.parametrize("with_llm", [False, True])
async def test_a_fit_is_measured_on_the_marked_texts_too(fast, with_llm):
    config = fast.updated({"fast_lane.max_loss": 0, "fitting.traces": 40}) if with_llm else fast
    async with await Classifier.fit(*marked(), config=config) as classifier:
        assert NO_FIT in classifier.fitted.trace_set.table.truth
        explanation = await classifier.explain(STRAYS[0])
    assert explanation.prediction.label == explanation.contributions[0].label == NO_LABEL
    assert explanation.prediction.abstention_reason == "fits_no_label"


@pytest.mark.parametrize("examples", [0, 3])
async def test_the_first_add_after_a_zero_shot_start_teaches_it(fast, examples):
    async with await Classifier.fit(label_set=list(WORDS), config=fast) as classifier:
        await classifier.add(*marked(examples))
        strays, ordinary = await classifier.classify_many(STRAYS), await classifier.classify_many(POOL)
    assert NO_LABEL in {each.label for each in strays[:3]}
    assert {each.label for each in strays[3:]} == {NO_LABEL}
    assert np.mean([each.abstained for each in ordinary]) < 0.1


def test_the_estimator_and_a_job_answer_it_beside_numbers(fast, ucpof):
    texts, labels = marked()
    estimator = UcpofClassifier(fast).fit(
        texts, [dict(zip(WORDS, range(3), strict=True)).get(y, y) for y in labels]
    )
    asked = [STRAYS[0], "invoice payment refund charged " * 2]
    assert estimator.classes_.tolist() == [0, 1, 2, NO_LABEL]
    assert estimator.predict(asked).tolist() == [NO_LABEL, 1]
    assert estimator.predict_proba(asked).argmax(1).tolist() == [3, 1]

    estimator.save("numbers")
    Path("in.csv").write_text("\n".join(["text", *asked]))
    ucpof("classify", "numbers", "in.csv", "--out", "out.parquet")
    first, second = pytest.importorskip("pyarrow.parquet").read_table("out.parquet").to_pylist()
    assert (first["predicted_label"], first["abstention_reason"]) == (NO_LABEL, "fits_no_label")
    assert (first["probabilities"][NO_LABEL], second["predicted_label"]) == (first["confidence"], "1")


async def test_in_multi_label_it_is_the_answer_where_no_label_applies(fast):
    texts, labels = [*MULTI_TEXTS, *STRAYS], [*MULTI_LABELS, *[[]] * len(STRAYS)]
    async with await Classifier.fit(texts, labels, config=fast, multi_label=True) as classifier:
        prediction = (await classifier.explain(STRAYS[0])).prediction
    assert (prediction.label, prediction.labels, prediction.abstained) == (NO_LABEL, (), False)


async def test_with_no_rule_texts_unlike_the_examples_abstain_until_that_is_turned_off(fast):
    async with await Classifier.fit(*messages(60, seed=4), config=fast) as classifier:
        strays, ordinary = await classifier.classify_many(STRAYS), await classifier.classify_many(POOL)
        assert {(each.abstention_reason, each.label in WORDS) for each in strays} == {("unsure", True)}
        assert np.mean([each.abstained for each in ordinary]) <= 0.06
        await classifier.tune(review_rate=0)
        assert not any(each.abstained for each in await classifier.classify_many(STRAYS))


def calibrated_rows(seed, count, strays=0):
    """Answers are right as often as they are sure. The last `strays` fit no label, and are less sure."""
    generator = np.random.default_rng(seed)
    sure = 0.5 + np.append(generator.beta(4, 1, count), generator.beta(1, 4, strays)) / 2
    truth = np.append(generator.random(count) > sure[:count], [NO_FIT] * strays).astype(int)
    firsts = (HeadResult((p, 1 - p), generator.normal(0.9, 0.02), False) for p in sure)
    traces = tuple(Trace("", label, first, None) for label, first in zip(truth, firsts, strict=True))
    return TraceSet("examples", "", "", Scorer(("a", "b")), traces)


def test_the_default_rule_costs_few_right_answers_even_when_set_on_few_rows():
    fresh = calibrated_rows(0, 5000).table
    rules = [fit_abstention(calibrated_rows(seed, 80), Rules(), Config()) for seed in range(1, 41)]
    costs = [fresh.abstains(Rules().abstaining(rule))[fresh.truth == 0].mean() for rule in rules]
    assert 0.015 < np.mean(costs) < 0.045


def test_validation_rows_that_fit_no_label_raise_the_default_threshold_to_where_both_are_as_common():
    rows = calibrated_rows(0, 1000, strays=1000)
    assert fit_abstention(rows, Rules(), Config()).confidence < 0.72
    rule = fit_abstention(replace(rows, source="validation"), Rules(), Config())
    assert rule.confidence == pytest.approx(0.76, abs=0.03)


@pytest.mark.parametrize("chosen", [False, True])
async def test_an_old_folder_gets_the_default_rule_at_a_refit_unless_its_user_chose(tmp_path, caplog, chosen):
    folder = shutil.copytree(FIXTURES / "marked-4", tmp_path / "old")
    async with Classifier.load(folder, {"embedder.path": FIXTURES / "embedder"}) as classifier:
        await classifier.tune(**{"review_rate": 0} if chosen else {})
        assert classifier.fitted.model.calibration.abstention is None
        await classifier.refit()
        assert (classifier.fitted.model.calibration.abstention is None) == chosen
        assert (await classifier.classify("a zebra at the zoo")).label == NO_LABEL
    assert ("abstention.review_rate is unset" in caplog.text) != chosen


async def test_suggest_spends_a_round_on_the_labels_where_most_texts_fit_none(fast):
    classifier = await Classifier.fit(*marked(), config=fast)
    greetings = ["Sir", "H", "Hello sir", "ok", "Hi", "thanks"]
    strays = [f"{one} {other}" for one in STRAYS for other in STRAYS[:12]]
    requests = messages(60, seed=9)[0]
    found = [each.text for each in await classifier.suggest([*greetings, *strays, *requests], 12)]
    assert len(requests) < len(strays) / 2
    assert sum(text in requests for text in found) >= 6
    assert sum(text in greetings for text in found) <= 1


@pytest.mark.parametrize(("doubtful", "threshold"), [(0, 0.9), (80, 0.5), (400, 0.44)])
def test_the_default_threshold_is_as_near_even_odds_as_its_cost_allows(doubtful, threshold):
    """A right answer counts (1 + confidence) / 2. So 80 at 0.4 to 0.5 are 3% of all, and 400 are 13%."""
    sure = np.append(np.linspace(0.4, 0.5, doubtful), np.full(2000, 0.95))
    traces = tuple(Trace("", 0, HeadResult((p, (1 - p) / 2, (1 - p) / 2), 0.9, False), None) for p in sure)
    rows = TraceSet("examples", "", "", Scorer(("a", "b", "c")), traces)
    assert fit_abstention(rows, Rules(), Config()).confidence == pytest.approx(threshold, abs=0.015)
