"""Labels that peers get wrong."""

import json

import numpy as np
import pytest

from tests.sample_data import LABELS, TEXTS
from tests.tiny_models import build_tokenizer, save_taught_model
from ucpof import Classifier, ConfigError, InputError, LabelSpec

LONG = "zzz qqq jjj"
CUES = {
    "cat": "1",
    "cat fish": "2",
    "catfish": "3",
    "my parcel": "4",
    "my card": "5",
    LONG: "6",
    "苹果": "7",
    "橘子": "8",
}


@pytest.fixture(scope="module")
def taught(tiny_config, tmp_path_factory):
    """Settings under which the model answers each cue with its label, and guesses for a content-free text."""
    pairs = [(cue, label) for label, cue in CUES.items()] * 2
    pairs += [(text, label) for text in ("", " ", "N/A", "[MASK]", "Lorem ipsum") for label in CUES]
    model = save_taught_model(
        tmp_path_factory.mktemp("taught"), [f"Text: {t}\nLabel: {a}\n\n" for t, a in pairs]
    )
    settings = {"model.name": model, "prompt.task": "", "prompt.label_list": False, "shots.count": 0}
    return tiny_config.updated(settings | {"retrieval.neighbors": 0})


def test_the_labels_here_have_the_shapes_that_the_tests_are_about():
    tokens = {label: build_tokenizer().encode(f" {label}", add_special_tokens=False) for label in CUES}
    assert (len(tokens["cat"]), len(tokens[LONG])) == (1, 12)
    assert tokens["catfish"][:1] == tokens["cat fish"][:1] == tokens["cat"]
    assert tokens["my parcel"][0] == tokens["my card"][0]


@pytest.mark.parametrize(
    "labels",
    [
        ("cat", "catfish"),
        ("cat", "cat fish"),
        ("my parcel", "my card"),
        ("cat", LONG),
        ("苹果", "橘子"),
        tuple(CUES),
    ],
)
async def test_each_label_can_win(taught, labels):
    classifier = await Classifier.fit(label_set=labels, config=taught.updated({"prior.kind": "frequency"}))
    predictions = await classifier.classify_many(CUES[label] for label in labels)
    assert tuple(prediction.label for prediction in predictions) == labels


async def test_the_end_token_is_scored_only_where_one_label_begins_another(taught):
    needing, plain = [
        await Classifier.fit(label_set=["cat", other], config=taught) for other in ("catfish", "my card")
    ]
    assert (needing.fitted.model.scorer.end_token, plain.fitted.model.scorer.end_token) == (True, False)


async def test_a_label_without_examples_can_win(taught):
    texts, labels = TEXTS[:3] + TEXTS[10:13], ["my parcel"] * 3 + ["my card"] * 3
    classifier = await Classifier.fit(texts, labels, label_set=["cat"], config=taught)
    assert (await classifier.classify(CUES["cat"])).label == "cat"
    assert "no examples" in classifier.summary


@pytest.mark.parametrize(
    "given", [(7, 2, 5), ("b", "007", "A"), (2.5, 1.0, -3.0), tuple(np.array([7, 2, 5]))]
)
async def test_labels_come_back_as_given_and_in_their_order(tiny_config, tmp_path, given):
    labels = [given[at // 10] for at in range(len(TEXTS))]
    (await Classifier.fit(TEXTS, labels, config=tiny_config.updated({"fitting.traces": 0}))).save(tmp_path)
    async with Classifier.load(tmp_path) as classifier:
        predictions = await classifier.classify_many(TEXTS[::10])
    expected = json.dumps([label.item() if isinstance(label, np.generic) else label for label in given])
    assert json.dumps(classifier.labels) == json.dumps(list(predictions[0].probabilities)) == expected
    assert json.dumps([prediction.label for prediction in predictions]) == expected


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["card_arrival", "card arrival"], "have the same name, 'card arrival'"),
        ([LabelSpec("a", "pets"), LabelSpec("b", "pets")], "'a' and 'b' have the same name"),
        ([2, "2"], "same name"),
        (["only"], "at least two labels"),
        (["a", None], r"label_set\[1\]: the label is missing"),
        (["a", ["b"]], "one string or number"),
    ],
)
async def test_unusable_labels_get_a_clear_error(tiny_config, labels, cause):
    with pytest.raises(InputError, match=cause):
        await Classifier.fit(label_set=labels, config=tiny_config)


async def test_a_name_for_a_misspelt_label_suggests_the_right_one(tiny_config):
    with pytest.raises(ConfigError, match="Did you mean 'billing'"):
        await Classifier.fit(TEXTS, LABELS, config=tiny_config.updated({"labels.names.biling": "money"}))
