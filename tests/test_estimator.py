import asyncio
import gc
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from tests.sample_data import LABELS, TEXTS
from ucpof import Classifier, InputError, LabelSpec, UcpofClassifier

NEW = ["where is my parcel", "the invoice is wrong", "my login fails"]
QUICK = {"fitting.traces": 0, "shots.selection": "random", "gate.threshold": 0}


@pytest.fixture(scope="module")
def estimator(tiny_folder):
    return UcpofClassifier.load(tiny_folder)


async def test_inside_a_running_loop_it_gives_the_answers_of_the_async_api(estimator, classifier):
    predictions = await classifier.classify_many(NEW)
    assert estimator.classes_.tolist() == ["account_access", "billing", "shipping"]
    assert estimator.predict(NEW).tolist() == [prediction.label for prediction in predictions]
    expected = [[p.probabilities[label] for label in estimator.classes_] for p in predictions]
    np.testing.assert_allclose(estimator.predict_proba(NEW), expected, atol=1e-4)
    assert estimator.score(NEW[:2], [predictions[0].label, "neither"]) == 0.5


async def test_cross_validating_a_pipeline_gives_what_fitting_each_fold_by_hand_does(tiny_config):
    pipeline = make_pipeline(
        FunctionTransformer(lambda frame: frame["body"].str.lower()),
        UcpofClassifier(tiny_config, overrides=QUICK),
    )
    frame = pd.DataFrame({"body": [text.upper() for text in TEXTS]})
    folds = PredefinedSplit([row % 2 for row in range(len(TEXTS))])
    found = cross_val_predict(pipeline, frame, LABELS, cv=folds, method="predict_proba")
    assert is_classifier(pipeline)

    texts = [text.lower() for text in TEXTS]
    codes = np.unique(LABELS, return_inverse=True)[1]  # What cross_val_predict passes on for this method.
    async with await Classifier.fit(texts[1::2], codes[1::2], config=tiny_config.updated(QUICK)) as by_hand:
        predictions = await by_hand.classify_many(texts[::2])
    expected = [[p.probabilities[label] for label in range(3)] for p in predictions]
    np.testing.assert_allclose(found[::2], expected, atol=1e-4)


async def test_number_labels_stay_numbers_and_the_folder_serves_the_async_api(tiny_config, tmp_path):
    numbers = np.array([{"shipping": 10, "billing": 2, "account_access": 7}[label] for label in LABELS])
    fitted = UcpofClassifier(tiny_config, overrides=QUICK, label_set=[LabelSpec(5, "other")])
    predicted = fitted.fit(np.array(TEXTS), numbers[:, None]).predict(NEW)
    assert (fitted.classes_.tolist(), predicted.dtype) == ([2, 5, 7, 10], numbers.dtype)
    fitted.save(tmp_path / "saved")
    async with Classifier.load(tmp_path / "saved") as loaded:
        assert [prediction.label for prediction in await loaded.classify_many(NEW)] == predicted.tolist()
    assert clone(UcpofClassifier.load(tmp_path / "saved")).label_set == (LabelSpec(5, "other"),)


def test_a_tables_columns_are_joined_into_texts(estimator):
    frame = pd.DataFrame({"title": ["parcel", None], "body": ["it is late", "refund me"]}, index=[9, 4])
    expected = estimator.predict_proba(["parcel\nit is late", "refund me"])
    for table in (frame, frame.convert_dtypes(), frame.to_numpy().tolist()):
        np.testing.assert_allclose(estimator.predict_proba(table), expected, atol=1e-4)
    assert estimator.predict_proba([]).shape == (0, 3)


@pytest.mark.parametrize(
    ("X", "words"),
    [
        ("one text", "Put it in a list"),
        (["fine", None], r"X\[1\]: the text is missing"),
        (np.ones((2, 3)), r"X\[0\]: the text must be a string"),
        (csr_matrix(np.ones((2, 3))), "not vectors"),
    ],
)
def test_what_is_not_texts_is_refused(estimator, X, words):
    with pytest.raises(InputError, match=words):
        estimator.predict(X)


def test_a_clone_has_the_settings_and_is_not_fitted(estimator):
    copy = clone(estimator)
    assert copy.get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        copy.predict(NEW)


def test_it_travels_to_another_process_without_its_open_models(estimator):
    expected = estimator.predict(NEW).tolist()
    packed = pickle.dumps(estimator)
    assert b"torch" not in packed
    assert pickle.loads(packed).predict(NEW).tolist() == expected


def test_a_dropped_estimator_lets_go_of_its_models(tiny_folder, monkeypatch):
    gc.collect()
    closed = threading.Event()
    monkeypatch.setattr(Classifier, "aclose", lambda self: asyncio.to_thread(closed.set))
    dropped = UcpofClassifier.load(tiny_folder)
    del dropped
    assert closed.wait(30)


def test_with_labels_and_no_examples_it_is_zero_shot(tiny_config):
    fitted = UcpofClassifier(tiny_config, overrides=QUICK, label_set=["shipping", "billing"]).fit([], [])
    assert fitted.classes_.tolist() == ["billing", "shipping"]
    np.testing.assert_allclose(fitted.predict_proba(NEW).sum(axis=1), 1)
