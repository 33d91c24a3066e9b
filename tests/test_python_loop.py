"""Suggest, add and evaluate from Python, async and blocking."""

import asyncio
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from ucpof import NO_LABEL, Classifier, InputError, UcpofClassifier, tune
from ucpof.llm.backends import open_backend
from ucpof.model.embedder import Embedder
from ucpof.training.saving import read_folder

RELEASED = Path(__file__).parent / "fixtures"
MODELS = {"model.path": RELEASED / "language-model", "embedder.path": RELEASED / "embedder"}
ZOO = ["a zebra got out", "feed the zebra"], ["zoo", "zoo"]


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.setenv("UCPOF_CACHE", "")


@pytest.fixture
async def counted(tiny_folder, monkeypatch):
    """A classifier that is not open yet, and a list of what is opened and closed."""
    events, open_embedding = [], Embedder.open

    async def open_counted(settings):
        events.append("language model")
        backend = await open_backend(settings)
        close = backend.aclose
        backend.aclose = lambda: events.append("closed") or close()
        return backend

    monkeypatch.setattr(
        Embedder, "open", lambda *args, **named: events.append("embedder") or open_embedding(*args, **named)
    )
    classifier = Classifier.load(tiny_folder, open_backend=open_counted)
    yield classifier, events
    await classifier.aclose()


def test_add_gives_the_classifier_that_the_command_gives(ucpof):
    estimator = UcpofClassifier.load("tickets").add(*ZOO)
    ucpof("add", "tickets", ucpof.write("zoo.csv", zip(*ZOO, strict=True)))
    estimator.save("python")
    assert read_folder("python").fingerprint == read_folder("tickets").fingerprint
    assert estimator.classes_.tolist() == ["account_access", "billing", "shipping", "zoo"]
    reopened = pickle.loads(pickle.dumps(estimator))
    np.testing.assert_allclose(
        *(each.predict_proba(NEW_TEXTS[:6]) for each in (estimator, reopened)), atol=1e-4
    )


async def test_calls_beside_two_adds_are_answered_whole_and_no_model_opens_twice(counted):
    classifier, events = counted
    adding = asyncio.gather(classifier.add(*ZOO), classifier.add(["the moon is up"], ["sky"]))
    while not adding.done():
        predictions = await classifier.classify_many(NEW_TEXTS[:4])
        assert len({tuple(each.probabilities) for each in predictions}) == 1
    assert all("New label" in notes for notes in await adding)
    assert set((await classifier.classify("zebra")).probabilities) == {*LABELS, "zoo", "sky"}
    await classifier.aclose()
    assert events == ["embedder", "language model", "closed"]


async def test_a_round_of_suggest_and_add_opens_no_language_model(counted):
    classifier, events = counted
    pool = [*TEXTS[:5], *NEW_TEXTS]
    first = await classifier.suggest(iter(pool), 6)
    assert [pool[each.index] for each in first] == [each.text for each in first]
    notes = await classifier.add(
        [each.text for each in first], [NEW_LABELS[each.index - 5] for each in first]
    )
    assert "6 added" in notes
    rest = await classifier.suggest(pool, 100)
    assert sorted(each.text for each in (*first, *rest)) == sorted(NEW_TEXTS)
    assert events == ["embedder"]


async def test_an_add_that_fails_or_is_cancelled_changes_nothing(classifier):
    def stop(*_):
        raise asyncio.CancelledError

    before = classifier.summary, classifier.labels
    with pytest.raises(InputError, match=r"labels\[1\]: the label is missing"):
        await classifier.add(ZOO[0], ["zoo", None])
    with pytest.raises(asyncio.CancelledError):
        await classifier.add(*ZOO, progress=stop)
    assert (await classifier.add(TEXTS[:2], LABELS[:2])).endswith("Nothing changed.")
    assert (classifier.summary, tuple((await classifier.classify("zebra")).probabilities)) == before


def test_add_voids_a_guarantee_with_a_warning(own_folder):
    estimator = UcpofClassifier.load(own_folder).refit(validation=(NEW_TEXTS, NEW_LABELS))
    estimator.tune(max_error=0.9)
    assert estimator.error_guarantee_ == 0.9
    with pytest.warns(UserWarning, match="no longer holds"):
        estimator.add(NEW_TEXTS[:1], NEW_LABELS[:1])
    assert estimator.error_guarantee_ is None
    assert "no longer holds" in estimator.summary_


def test_evaluate_gives_the_figures_and_the_report_of_the_command(ucpof):
    tune("tickets", review_rate=0.5)
    texts, labels = [*NEW_TEXTS[::3], "zzz qqq"], [*NEW_LABELS[::3], NO_LABEL]
    estimator = UcpofClassifier.load("tickets")
    found = estimator.evaluate(pd.DataFrame({"body": texts}), np.array(labels), report="report.html")
    expected = ucpof(
        "evaluate", "tickets", ucpof.write("some.csv", zip(texts, labels, strict=True)), "--json"
    ).json
    for key in (
        "accuracy",
        "accuracy_interval",
        "labels",
        "confusions",
        "accepted_error",
        "out_of_scope_texts",
    ):
        assert found.to_dict()[key] == expected[key]
    assert "Texts that fit no label" in Path("report.html").read_text(encoding="utf-8")
    assert 0 < estimator.abstains(texts).mean() == found.abstention_rate < 1
    assert estimator.explain(texts[0]).prediction.label == estimator.classify(texts)[0].label
    assert len(estimator.suggest(texts, 2)) == 2
    ucpof("trace", "tickets", "some.csv", "--out", "traces.json")


async def test_each_kind_of_classifier_refuses_what_it_cannot_do(classifier, tmp_path):
    with pytest.raises(InputError, match="no texts"):
        await classifier.evaluate([], [])
    with pytest.raises(InputError, match="has its own labels"):
        await classifier.evaluate(["which"], ["a"], choices=[["a", "b"]])
    with pytest.raises(InputError, match=r"must end in \.html"):
        await classifier.evaluate(TEXTS, LABELS, report=tmp_path / "report.csv")
    async with Classifier.load(RELEASED / "choices-3", MODELS) as quiz:
        answer = await quiz.classify("which", choices=["late", "lost"])
        assert (await quiz.evaluate(["which"], [answer.label], choices=[["late", "lost"]])).accuracy == 1
        with pytest.raises(InputError, match=r"choices\[0\] is missing"):
            await quiz.evaluate(["which"], ["late"])
        for call in (quiz.add(*ZOO), quiz.suggest(TEXTS)):
            with pytest.raises(InputError, match="multiple-choice classifier cannot"):
                await call


def test_blank_texts_get_the_base_rates_only_when_asked_for(tiny_folder):
    estimator, texts = (
        UcpofClassifier.load(tiny_folder).add(NEW_TEXTS[:3], NEW_LABELS[:3]),
        ["", "late", " \u200b", None],
    )
    with pytest.raises(InputError, match=r"X\[0\]: the text is empty"):
        estimator.predict(texts)
    found = estimator.set_params(answer_blank=True).predict_proba(texts)
    np.testing.assert_allclose(found[[0, 2, 3]], [np.array([11, 11, 14]) / 36] * 3)
    np.testing.assert_allclose(found[1], estimator.predict_proba(["late"])[0], atol=1e-4)
    assert estimator.abstains([*texts, NEW_TEXTS[0]])[[0, 2, 3, 4]].tolist() == [True, True, True, False]
    assert estimator.predict([""]).tolist() == ["shipping"]
    with pytest.raises(InputError, match="must be a string"):
        estimator.predict([3])
    with pytest.raises(NotFittedError):
        clone(estimator).add(*ZOO)


def test_the_estimator_starts_from_unlabelled_texts_and_add_keeps_them(tiny_config, tmp_path):
    estimator = UcpofClassifier(
        tiny_config, overrides={"fast_lane.max_loss": "all"}, label_set=sorted(set(LABELS))
    )
    with pytest.raises(InputError, match=r"unlabelled\[1\]"):
        estimator.fit([], [], unlabelled=["fine", 3])
    estimator.fit([], [], unlabelled=pd.DataFrame({"body": [*TEXTS, *NEW_TEXTS]}))
    assert "the labels by their names" in estimator.explain("late").reasons[0]
    estimator.add(TEXTS[::5], LABELS[::5]).save(tmp_path / "saved")
    assert set(read_folder(tmp_path / "saved").data.other_texts.unlabelled) >= set(NEW_TEXTS)
    assert estimator.explain("late").answer_examples
    assert estimator.evaluate(NEW_TEXTS, NEW_LABELS).supported_bounds == ()  # It has self-trained on them.


def test_the_estimator_holds_out_removes_refits_and_tunes_as_the_commands_do(ucpof):
    estimator = UcpofClassifier.load("tickets").remove(TEXTS[:2]).refit(validation=(NEW_TEXTS, NEW_LABELS))
    tuning = estimator.tune(review_rate=0.25)
    estimator.save("python")
    ucpof("add", "tickets", ucpof.write("gone.csv", zip(TEXTS[:2], LABELS[:2], strict=True)), "--remove")
    ucpof("refit", "tickets", "--validation", "labelled.csv")
    assert ucpof("tune", "tickets", "--review-rate", "25%", "--json").json["accuracy"] == tuning.accuracy
    assert read_folder("python").fingerprint == read_folder("tickets").fingerprint

    estimator.hold_out(NEW_TEXTS[:5], NEW_LABELS[:5]).hold_out(NEW_TEXTS[:8], NEW_LABELS[:8]).save("python")
    assert [each.text for each in read_folder("python").data.other_texts.held_out] == NEW_TEXTS[:8]


async def test_calls_beside_a_refit_are_answered_and_the_old_model_is_closed_after_them(counted):
    classifier, events = counted
    await classifier.classify(TEXTS[0])
    refit = asyncio.create_task(classifier.refit(overrides={"shots.count": 1}))
    while not refit.done():
        assert len(await classifier.classify_many(NEW_TEXTS[:4])) == 4
    assert "1 gold shots" in await refit
    assert [event for event in events if event != "embedder"] == [
        "language model",
        "language model",
        "closed",
    ]
