"""The async API on tiny real models."""

import json
import logging
import math

import pandas as pd
import pytest

from retrieval import Index
from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from tests.tiny_models import save_language_model
from ucpof import Classifier, ConfigError, InputError, tune


async def test_faiss_is_searched_only_above_the_threshold(own_folder, monkeypatch):
    searches, search = [], Index.search
    monkeypatch.setattr(
        Index, "search", lambda *args, **options: searches.append(1) or search(*args, **options)
    )

    async def classify(threshold):
        tune(own_folder, threshold=threshold)
        async with Classifier.load(own_folder) as classifier:
            return await classifier.classify("the courier wants a fee")

    uncertainty = (await classify(1)).uncertainty
    at = await classify(uncertainty)
    assert (searches, at.reflected, at.neighbors, at.label) == ([], False, (), at.first_label)

    above = await classify(math.nextafter(uncertainty, -math.inf))
    assert (searches, above.reflected, len(above.neighbors)) == ([1], True, 4)
    assert above.tokens > at.tokens


async def test_a_text_scores_the_same_alone_as_with_others(classifier):
    together = await classifier.classify_many(NEW_TEXTS)
    assert {prediction.reflected for prediction in together} == {True, False}
    for text, packed in zip(NEW_TEXTS, together, strict=True):
        alone = await classifier.classify(text)
        assert (alone.label, alone.tokens) == (packed.label, packed.tokens)
        assert alone.probabilities == pytest.approx(packed.probabilities, abs=1e-4)


async def test_a_prediction_is_a_distribution_and_turns_into_json(classifier):
    for prediction in await classifier.classify_many(NEW_TEXTS):
        assert sum(prediction.probabilities.values()) == pytest.approx(1)
        assert prediction.confidence == prediction.probabilities[prediction.label]
        assert json.loads(json.dumps(prediction.to_dict(), allow_nan=False)) == prediction.to_dict()
    fields = "label confidence probabilities uncertainty reflected first_label neighbors abstained truncated"
    assert list(prediction.to_dict()) == [*fields.split(), "tokens", "abstention_reason", "calibrated"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (" \n\u200b", "empty"),
        (None, "missing"),
        (math.nan, "missing"),
        (pd.NA, "missing"),
        (7, "not int"),
    ],
)
async def test_what_is_no_text_gets_an_error_that_names_its_place(classifier, text, cause):
    with pytest.raises(InputError, match=cause):
        await classifier.classify(text)
    with pytest.raises(InputError, match=rf"texts\[1\]: the text .*{cause}"):
        await classifier.classify_many(["fine", text])


@pytest.mark.parametrize("texts", ["one string", pd.DataFrame({"text": ["a"]}), {"text": "a"}, None])
async def test_what_is_no_list_of_texts_is_refused(classifier, texts):
    with pytest.raises(InputError, match="list"):
        await classifier.classify_many(texts)


async def test_no_texts_give_no_predictions(classifier):
    assert await classifier.classify_many([]) == []


async def test_line_ends_and_broken_unicode_do_not_change_the_answer(classifier):
    clean, typed, broken = await classifier.classify_many(
        ["my café\nbill", " my cafe\u0301\r\nbill\0", "my \ud800"]
    )
    assert typed.probabilities == pytest.approx(clean.probabilities, abs=1e-4)
    assert broken.label in LABELS


async def test_a_series_with_gaps_in_its_index_is_read_by_position(tiny_config, classifier):
    texts, labels = pd.Series(TEXTS, index=range(0, 60, 2)), pd.Series(LABELS, index=range(99, 9, -3))
    fitted = await Classifier.fit(texts, labels, config=tiny_config)
    expected = [prediction.label for prediction in await classifier.classify_many(TEXTS[5::7])]
    assert [prediction.label for prediction in await fitted.classify_many(texts.iloc[5::7])] == expected


async def test_a_text_past_a_limit_is_cut_and_says_so(classifier, tiny_config):
    short, past_embedder, huge = await classifier.classify_many(
        ["my parcel", "my parcel " * 50, "my parcel " * 10**6]
    )
    assert (short.truncated, past_embedder.truncated, huge.truncated) == (False, False, True)
    assert huge.tokens < 1000

    zero_shot = await Classifier.fit(
        label_set=["a", "b"], config=tiny_config.updated({"prompt.text_tokens": 16, "text.long": "start"})
    )
    assert [p.truncated for p in await zero_shot.classify_many(["my parcel " * 5, "my parcel " * 10])] == [
        False,
        True,
    ]


async def test_long_texts_fit_a_small_context_and_examples_get_less_room_than_the_text(tiny_config, tmp_path):
    model = save_language_model(tmp_path, "gpt2", max_position_embeddings=300)
    config = tiny_config.updated({"model.name": model, "gate.trigger_rate": 1, "fitting.traces": 4})
    classifier = await Classifier.fit([f"{text} {'refund ' * 200}" for text in TEXTS], LABELS, config=config)

    prediction = await classifier.classify("parcel " * 500)
    assert (prediction.reflected, prediction.truncated) == (True, False)
    prompt = await classifier.prompt("parcel " * 500, reflection=True)
    *examples, text = [len(line.split()) for line in prompt.splitlines() if "Text:" in line]
    assert len(examples) == 7
    assert 2 * max(examples) < text


async def test_more_neighbors_than_examples_gives_them_all(tiny_config):
    config = tiny_config.updated({"retrieval.neighbors": 50, "gate.threshold": -10})
    classifier = await Classifier.fit(TEXTS[::5], LABELS[::5], config=config)
    assert {neighbor.text for neighbor in (await classifier.classify("hello")).neighbors} == set(TEXTS[::5])


async def test_the_prompt_follows_the_users_task_names_descriptions_and_shots(tiny_config):
    settings = {
        "prompt.task": "Sort the ticket.",
        "labels.names.billing": "money",
        "labels.descriptions.shipping": "parcels and couriers",
        "shots.texts": [TEXTS[10]],
        "retrieval.neighbors": 2,
        "gate.threshold": -10,
    }
    classifier = await Classifier.fit(TEXTS, LABELS, config=tiny_config.updated(settings))
    prefix = (
        "<s>Text: I was charged twice this month\nLabel: money\n\n"
        "Sort the ticket. The labels are:\n- shipping: parcels and couriers\n- money\n- account access\n\n"
    )
    assert await classifier.prompt("where\nis {it}") == prefix + "Text: where is {it}\nLabel:"

    nearest, second = (await classifier.classify(TEXTS[0])).neighbors
    assert nearest.text == TEXTS[0]
    name = {"shipping": "shipping", "billing": "money", "account_access": "account access"}[second.label]
    assert await classifier.prompt(TEXTS[0], reflection=True) == (
        f"{prefix}Text: {second.text}\nLabel: {name}\n\nText: {TEXTS[0]}\nLabel: shipping\n\n"
        f"Text: {TEXTS[0]}\nLabel:"
    )


async def test_logs_hold_no_text(tiny_config, caplog):
    caplog.set_level(logging.DEBUG, "ucpof")
    config = tiny_config.updated({"fitting.layout_texts": 16})
    validation = (NEW_TEXTS + TEXTS[:1], NEW_LABELS + LABELS[:1])
    classifier = await Classifier.fit(TEXTS, LABELS, config=config, validation=validation)
    await classifier.classify_many(NEW_TEXTS)
    assert "Classified a text" in caplog.text
    assert "Classified a text" in caplog.text
    assert not [text for text in TEXTS + NEW_TEXTS if text in caplog.text]


async def test_fit_names_what_is_wrong_with_its_arguments(tiny_config):
    with pytest.raises(InputError, match="30 texts and 29 labels"):
        await Classifier.fit(TEXTS, LABELS[1:], config=tiny_config)
    with pytest.raises(InputError, match=r"validation labels\[0\]: 'biling' .* Did you mean 'billing'"):
        await Classifier.fit(TEXTS, LABELS, config=tiny_config, validation=(["a"], ["biling"]))
    with pytest.raises(ConfigError, match=r"Config\.load"):
        await Classifier.fit(TEXTS, LABELS, config="cpu")
