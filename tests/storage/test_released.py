"""What each release stored, written by that release's own code, still opens and answers as it did."""

import json
import shutil
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

from ucpof import Classifier, Traces, tune
from ucpof.errors import FolderError
from ucpof.model.head import Head
from ucpof.training import saving
from ucpof.training.data import TrainingData
from ucpof.training.saving import read_folder

RELEASED = Path(__file__).parents[1] / "fixtures"
MODELS = {"model.path": RELEASED / "language-model", "embedder.path": RELEASED / "embedder"}


def stored(name):
    return json.loads((RELEASED / name).read_bytes())


def assert_same(now, old):
    assert now["probabilities"] == pytest.approx(old["probabilities"], abs=1e-3)
    assert [key for key in now if key not in ("abstention_reason", "calibrated")] == list(old)
    assert all(now[key] == old[key] for key in ("first_label", "reflected", "abstained", "tokens"))


@pytest.mark.parametrize("version", [1, 2, 3])
async def test_each_released_format_opens_whole_and_answers_as_it_did(tmp_path, version):
    folder = shutil.copytree(RELEASED / f"classifier-{version}", tmp_path / "old")
    expected = stored(f"answers-{version}.json")
    async with Classifier.load(folder, MODELS) as classifier:
        predictions = await classifier.classify_many(expected["texts"])
    for prediction, old in zip(predictions, expected["predictions"], strict=True):
        now = prediction.to_dict()
        assert now["probabilities"] == pytest.approx(old["probabilities"], abs=1e-3)
        assert all(now[key] == old[key] for key in ("label", "reflected", "abstained", "tokens"))
    assert (read_folder(folder).fingerprint, read_folder(folder).staleness) == (expected["fingerprint"], None)

    traces = Traces.load(RELEASED / f"traces-{version}.json" if version < 3 else folder)
    assert [prediction.label for prediction in traces.replay()] == [p.label for p in predictions]
    assert tune(folder, trigger_rate=0.25, fast_lane=0).trigger_rate == 0.25


async def test_a_released_multiple_choice_classifier_and_its_traces_answer_as_they_did():
    expected, folder = stored("choices-answers-3.json"), RELEASED / "choices-3"
    async with Classifier.load(folder, MODELS) as classifier:
        served = await classifier.classify_many(expected["texts"], choices=expected["choices"])
    for predictions in (
        served,
        Traces.load(folder).replay(),
        Traces.load(RELEASED / "choices-traces-2.json").replay(),
    ):
        for prediction, old in zip(predictions, expected["predictions"], strict=True):
            assert_same(prediction.to_dict(), old)
    assert (classifier.labels, read_folder(folder).fingerprint) == ((), expected["fingerprint"])


@pytest.mark.parametrize("name", ["columns", "multi-label", "marked"])
async def test_format_4_reads_html_columns_long_texts_several_labels_and_no_label_as_it_did(name):
    expected, folder = stored(f"{name}-answers-4.json"), RELEASED / f"{name}-4"
    async with Classifier.load(folder, MODELS) as classifier:
        for prediction, old in zip(
            await classifier.classify_many(expected["texts"]), expected["predictions"], strict=True
        ):
            assert_same(prediction.to_dict(), old)
            assert prediction.to_dict().get("labels") == old.get("labels")
    assert (read_folder(folder).fingerprint, read_folder(folder).staleness) == (expected["fingerprint"], None)


def test_traces_of_format_3_replay_what_was_served():
    traces = Traces.load(RELEASED / "multi-label-traces-3.json")
    assert traces.labels == [("billing", "shipping")]
    assert_same(traces.replay()[0].to_dict(), stored("multi-label-answers-4.json")["predictions"][0])


async def test_released_audits_still_hold_and_give_the_same_values():
    expected = stored("audited-answers-3.json")
    async with Classifier.load(RELEASED / "audited-3", MODELS) as classifier:
        confidences = [await classifier.calidist_confidence(text) for text in expected["texts"]]
        assert [await classifier.verify(text) for text in expected["texts"]] == expected["verified"]
    assert confidences == pytest.approx(expected["calidist"], abs=1e-3)


@pytest.mark.parametrize(("job", "folder"), [("labels", "classifier-3"), ("choices", "choices-3")])
def test_a_released_unfinished_job_resumes(ucpof, job, folder):
    shutil.copy(RELEASED / "jobs-1" / f"{job}.ucpof-job", "out.jsonl.ucpof-job")
    flags = [f"--set={key}={path}" for key, path in MODELS.items() if job == "labels" or key == "model.path"]
    result = ucpof(
        "classify", RELEASED / folder, RELEASED / "jobs-1" / f"{job}.jsonl", "--out", "out.jsonl", *flags
    )
    assert "Resuming: 2 of 3" in result.err
    outputs = (
        path.read_text().splitlines()
        for path in (Path("out.jsonl"), RELEASED / "jobs-1" / f"{job}-answers.jsonl")
    )
    for now, old in zip(*outputs, strict=True):
        assert_same(json.loads(now), json.loads(old))


@pytest.mark.parametrize(
    "name",
    ["classifier-1", "classifier-2", "classifier-3", "audited-3", "choices-3", "columns-4", "multi-label-4"],
)
def test_a_released_folder_that_is_saved_again_loses_nothing(tmp_path, name):
    Classifier.load(RELEASED / name).save(tmp_path)
    old, new = read_folder(RELEASED / name), read_folder(tmp_path)
    for field in ("fingerprint", "config", "trace_set", "history", "audits", "summary", "rules", "known_llm"):
        assert getattr(new, field) == getattr(old, field)
    for before, after in (old.data, new.data), (old.model.head, new.model.head):
        np.testing.assert_equal(vars(after), vars(before))


def test_a_setting_that_no_migration_gives_is_refused_and_never_gets_a_new_default(tmp_path):
    manifest, folder = (
        stored("columns-4/classifier.json"),
        shutil.copytree(RELEASED / "columns-4", tmp_path / "old"),
    )
    del manifest["classifier"]["config"]["text"]["long"]
    (folder / "classifier.json").write_text(json.dumps(manifest))
    with pytest.raises(FolderError, match=r"config\.text\.long is missing"):
        Classifier.load(folder)


def test_every_field_of_the_head_and_of_the_training_data_is_saved():
    assert set(saving._HEAD_ARRAYS) == {each.name for each in fields(Head)}
    texts = {"examples", "shots", "other_texts", "omitted"}
    assert saving._DATA_ARRAYS.keys() | texts == {each.name for each in fields(TrainingData)}


@pytest.mark.parametrize(
    ("source", "dropped", "in_force"),
    [("validation", 0, 0.4), ("validation", 1, None), ("examples", 0, None)],
)
def test_a_released_bound_is_in_force_only_on_a_complete_sample(tmp_path, source, dropped, in_force):
    manifest, folder = (
        stored("choices-3/classifier.json"),
        shutil.copytree(RELEASED / "choices-3", tmp_path / "old"),
    )
    manifest["classifier"]["config"]["abstention"] = {"max_error": 0.4, "review_rate": None}
    manifest["classifier"]["summary"] += (
        f"\nLeft out {dropped} of 306 validation rows, which repeat another row."
    )
    (folder / "classifier.json").write_text(json.dumps(manifest))
    fitted = read_folder(folder)
    classifier = Classifier(replace(fitted, trace_set=replace(fitted.trace_set, source=source)))
    assert (fitted.trace_set.left_out, classifier.error_guarantee) == (dropped, in_force)
    assert ("It has no error guarantee" in classifier.summary) == (in_force is None)
