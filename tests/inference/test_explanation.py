"""Why a text gets its answer."""

import json
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from tests.sample_data import LABELS, NEW_TEXTS, TEXTS
from tests.scripted_model import ScriptedModel, asked
from ucpof import Classifier, InputError
from ucpof.data.texts import Item
from ucpof.inference.explanation import _told_apart, explain
from ucpof.llm.evidence import Weights
from ucpof.llm.gate import ALWAYS, NEVER
from ucpof.llm.policy import Policy
from ucpof.model.scorer import Rules
from ucpof.scoring.calibration import ABSTAIN_ALWAYS, OUT_OF_SCOPE, Abstention
from ucpof.training.saving import read_folder

RELEASED = Path(__file__).parents[1] / "fixtures"
MODELS = {"model.path": RELEASED / "language-model", "embedder.path": RELEASED / "embedder"}
FIRST = {"shipping": 0.2, "billing": 0.6, "account access": 0.1}
SECOND = {"shipping": 0.1, "billing": 0.1, "account access": 0.8}
TEXT = "the parcel is late"


def script(prompt, name):
    """Only reflection shows an example with the word `courier`, since there are no shots."""
    return [(SECOND if "courier" in repr(prompt) else FIRST)[name] if asked(prompt) == TEXT else 0.3]


@pytest.fixture
async def explained(tiny_config):
    """Explains a text under a given policy, with a model whose scores are known."""
    model = ScriptedModel(script)
    config = tiny_config.updated({"shots.count": 0, "prior.shortlist_mass": 1, "retrieval.neighbors": 30})
    fitted = (await model.fit(TEXTS, LABELS, config=config.updated({"fitting.traces": 0}))).fitted

    async def run(abstention=None, uses_llm=True, **policy):
        changed = fitted.with_rules(
            Rules(policy=Policy(**policy) if uses_llm else None).abstaining(abstention)
        )
        async with aclosing(await changed.ready()) as pipeline:
            result = await pipeline.run(Item(TEXT))
        return await explain(result, pipeline), result, pipeline

    return run


def check_sums(explanation):
    prediction = explanation.prediction
    for each in explanation.contributions:
        total = each.prior + (each.first_pass or 0) + (each.reflection or 0)
        assert total == pytest.approx(each.probability) == prediction.probabilities[each.label]
    assert [each.label for each in explanation.contributions[:2]] == [prediction.label, explanation.runner_up]
    assert json.loads(json.dumps(explanation.to_dict(), allow_nan=False)) == explanation.to_dict()


async def test_each_step_adds_what_the_formula_gives_by_hand(explained):
    weights = Weights(prior=0.3, first=1.0, reflection=2.0, temperature=2.0)
    explanation, result, _ = await explained(reflected=weights, threshold=ALWAYS)
    terms = np.log([result.first.prior, list(FIRST.values()), list(SECOND.values())])
    steps = softmax(np.cumsum(terms * [[0.3], [1.0], [2.0]], axis=0) / 2, axis=1)
    expected = dict(zip(dict.fromkeys(LABELS), np.diff(steps, axis=0, prepend=0).T, strict=True))
    for each in explanation.contributions:
        assert [each.prior, each.first_pass, each.reflection] == pytest.approx(expected[each.label])
    assert "It reflected, because every text does" in explanation.reasons[0]


async def test_a_pass_without_weight_adds_nothing(explained):
    explanation, *_ = await explained(first=Weights(prior=0.2, first=0.0), threshold=NEVER)
    assert [(each.first_pass, each.reflection) for each in explanation.contributions] == [(0, None)] * 3


async def test_the_reasons_name_the_rule_that_applied(explained):
    for policy, words in [
        ({"fast_lane": 0.01}, "The language model was skipped"),
        ({"uses_llm": False}, "uses no language model"),
        ({"fast_lane": 1.5, "threshold": NEVER}, "The language model was asked"),
        ({"threshold": 0.99}, "is within the threshold of 0.99"),
        ({"threshold": -9.5}, "is above the threshold of -9.50"),
        ({"abstention": Abstention(0.01, -0.5)}, "It was accepted, because its confidence"),
        ({"abstention": Abstention(1.5, -0.5)}, "It abstained, because its confidence"),
        ({"abstention": Abstention(0.01, 1.5)}, "It abstained, because it is unlike"),
        ({"abstention": ABSTAIN_ALWAYS}, "every text to review"),
    ]:
        explanation, result, pipeline = await explained(**policy)
        check_sums(explanation)
        reasons = " ".join(explanation.reasons)
        assert words in reasons
        assert ("It abstained" in reasons) == explanation.prediction.abstained != ("accepted" in reasons)
    for change, words in (
        ({"centroid_similarity": OUT_OF_SCOPE}, "marked as fitting no label"),
        ({"unreadable": True}, "cannot read"),
    ):
        first = replace(result.first, **change)
        prediction = pipeline.model.scorer.predict(first, result.reflection, pipeline.model.rules)
        found = await explain(result._replace(first=first, prediction=prediction), pipeline)
        assert words in " ".join(found.reasons)


async def test_the_answer_is_that_of_classify_and_the_examples_are_each_labels_nearest(
    classifier, tiny_folder
):
    fitted, reflected = read_folder(tiny_folder), set()
    for row, text in enumerate([*TEXTS[:3], *NEW_TEXTS[::2]]):
        explanation, prediction = await classifier.explain(text), await classifier.classify(text)
        assert explanation.prediction.probabilities == pytest.approx(prediction.probabilities, abs=1e-4)
        assert explanation.prediction.label == prediction.label
        check_sums(explanation)
        reflected.add(prediction.reflected)
        if row < 3:
            order = np.argsort(-(fitted.data.vectors @ fitted.data.vectors[row]))
            for label, found in (
                (prediction.label, explanation.answer_examples),
                (explanation.runner_up, explanation.runner_up_examples),
            ):
                assert [each.text for each in found] == [TEXTS[at] for at in order if LABELS[at] == label][:3]
    assert reflected == {True, False}


@pytest.mark.parametrize("name", ["classifier-1", "classifier-2", "classifier-3", "choices-3"])
async def test_every_released_folder_is_explained(name):
    choices = ["late", "lost", 3] if name == "choices-3" else None
    async with aclosing(Classifier.load(RELEASED / name, MODELS)) as classifier:
        explanation = await classifier.explain(TEXT, choices=choices)
        with pytest.raises(InputError, match="the text is empty"):
            await classifier.explain(" ", choices=choices)
    check_sums(explanation)
    assert bool(explanation.answer_examples) == (choices is None)


async def test_a_label_that_the_prior_favoured_is_shown_however_far_it_fell(tiny_config):
    model = ScriptedModel(lambda prompt, name: [1e-6 if (name, asked(prompt)) == ("a", TEXT) else 0.1])
    config = tiny_config.updated({"prior.kind": "frequency", "retrieval.neighbors": 0, "fitting.traces": 0})
    classifier = await model.fit(TEXTS[:12], list("aaaaaabcdefg"), config=config)
    *likeliest, fallen = (await classifier.explain(TEXT)).contributions
    assert (len(likeliest), fallen.label) == (5, "a")
    assert fallen.first_pass < -0.3


async def test_a_zero_shot_classifier_has_no_examples_to_show(tiny_config):
    async with await Classifier.fit(label_set=sorted(set(LABELS)), config=tiny_config) as classifier:
        explanation = await classifier.explain("late " * 25_000)
    check_sums(explanation)
    assert explanation.answer_examples == explanation.runner_up_examples == ()
    assert "too long" in explanation.reasons[1]
    assert "There are no examples" in explanation.reasons[2]


@given(st.floats(0, 1), st.floats(1e-6, 0.1))
def test_a_value_never_looks_equal_to_a_threshold_that_it_misses(value, gap):
    shown, threshold = _told_apart(value, value + gap, "%")
    assert float(shown[:-1]) < float(threshold[:-1])
