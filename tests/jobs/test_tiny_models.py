"""`ucpof classify` with tiny real models."""

import asyncio
import json

import pyarrow.parquet as pq
import pytest

from ucpof import Classifier

TEXTS = ["where is my parcel", "the invoice is wrong", "my login fails", "what a day", "refund the courier"]


async def test_a_job_gives_the_answers_of_the_python_api(real_desk, tiny_folder, classifier):
    real_desk.tickets(TEXTS)
    assert real_desk.classify(folder=tiny_folder, out="out.parquet") == 0
    rows = pq.read_table("out.parquet").to_pylist()
    for row, prediction in zip(rows, await classifier.classify_many(TEXTS), strict=True):
        assert (row["predicted_label"], row["reflected"]) == (prediction.label, prediction.reflected)
        assert row["probabilities"] == pytest.approx(prediction.probabilities, abs=1e-4)


def test_one_text_gives_its_label_or_its_whole_prediction(real_desk, tiny_folder):
    prediction = asyncio.run(Classifier.load(tiny_folder).classify(TEXTS[0]))
    assert real_desk.run("classify", tiny_folder, "--text", TEXTS[0]) == 0
    assert real_desk.out == f"{prediction.label}\n"
    assert real_desk.run("classify", tiny_folder, "--text", TEXTS[0], "--json") == 0
    printed = json.loads(real_desk.out)
    assert list(printed) == list(prediction.to_dict())
    assert printed["confidence"] == pytest.approx(prediction.confidence, abs=1e-4)


def test_set_cannot_change_what_is_computed(real_desk, tiny_folder):
    assert real_desk.run("classify", tiny_folder, "--text", "a", "--set", "shots.count=1") == 2
    assert "needs a new fit" in real_desk.err
