"""The student answers what it is sure of, and all that is promised of a classifier holds with it."""

import asyncio
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.chat.world import LABELS, columns, rows
from ucpof import NO_LABEL, Classifier, FolderError, InputError, Traces, export_classifier
from ucpof.model.embedder import Embedder
from ucpof.model.student import BUCKETS, buckets
from ucpof.training.saving import read_folder, write_folder

EXAMPLES, POOL = rows(0, 60), columns(rows(1, 300, hard=0.3))[0]
NEW = rows(2, 150, hard=0.3)
TEXTS = columns(NEW)[0]


@pytest.fixture(scope="module")
def config(tiny_config):
    return tiny_config.updated({"fast_lane.max_loss": "all", "gate": {}})


@pytest.fixture(scope="module")
def shared(config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("student") / "taught"
    validation = columns(rows(3, 400, hard=0.3))
    fit = Classifier.fit(*columns(EXAMPLES), config=config, unlabelled=POOL, validation=validation)
    asyncio.run(fit).save(folder)
    return folder


@pytest.fixture
def folder(shared, tmp_path):
    return shutil.copytree(shared, tmp_path / "taught")


@pytest.fixture
def embedded(monkeypatch):
    seen, run = [], Embedder._run
    monkeypatch.setattr(Embedder, "_run", lambda self, texts: seen.extend(texts) or run(self, texts))
    return seen


async def test_sure_texts_skip_the_embedder_and_one_setting_moves_their_share(folder, embedded):
    async with Classifier.load(folder) as classifier:
        assert 0.2 <= classifier.info.student_share < 1
        assert "(as it is now)" in classifier.summary
        for share in (0, 0.5, 1):
            await classifier.tune(student_share=share)
            await classifier.classify("parcel")
            embedded.clear()
            found = await classifier.classify_many(TEXTS)
            assert 1 - len(embedded) / len(TEXTS) == pytest.approx(share, abs=0.15 * (share == 0.5))
            easy = [
                a.label == label for a, (text, label) in zip(found, NEW, strict=True) if text[:4] != "some"
            ]
            assert np.mean(easy) > 0.95


async def test_the_guarantee_rests_on_the_answers_that_are_served_also_after_tuning(folder):
    classifier = Classifier.load(folder)
    for share in (0.4, 1):
        await classifier.tune(student_share=share, max_error=0.2)
        classifier.save(folder)
        traces = Traces.load(folder)
        async with Classifier.load(folder) as loaded:
            served = await loaded.classify_many(traces.texts)
            assert loaded.error_guarantee == 0.2
        for one, other in zip(served, traces.replay(), strict=True):
            assert (one.label, one.abstained) == (other.label, other.abstained)
            assert one.confidence == pytest.approx(other.confidence, abs=1e-3)
        wrong = [a.label != label for a, label in zip(served, traces.labels, strict=True) if not a.abstained]
        assert np.mean(wrong) <= 0.2


def test_a_job_gives_pythons_answers_whatever_its_other_rows(folder, ucpof):
    expected = asyncio.run(Classifier.load(folder).classify_many(TEXTS))
    for name, some in (("all", slice(None)), ("few", slice(0, None, 7))):
        ucpof("classify", folder, ucpof.write(f"{name}.csv", NEW[some]), "--out", f"{name}-out.csv")
        found = ucpof.read(f"{name}-out.csv")
        assert [row["predicted_label"] for row in found] == [each.label for each in expected[some]]
        confidence = [each.confidence for each in expected[some]]
        assert [float(row["confidence"]) for row in found] == pytest.approx(confidence, abs=1e-4)


def test_a_job_with_the_student_alone_opens_no_embedder(folder, ucpof):
    assert "answers every text" in ucpof("tune", folder, "--student-share", "100%").out
    long = [("parcel " * 500, "shipping")]
    ucpof(
        "classify", folder, ucpof.write("in.csv", NEW + long), "--out", "o.csv", "--set=embedder.path=./gone"
    )
    assert [row["truncated"].lower() for row in ucpof.read("o.csv")] == ["false"] * len(NEW) + ["true"]


async def test_long_and_unfamiliar_texts_go_to_the_embedder(folder, embedded):
    async with Classifier.load(folder) as classifier:
        for text in ("parcel courier. " * 100, "quantum chromodynamics"):
            embedded.clear()
            await classifier.classify(text)
            assert embedded


async def test_an_explanation_names_the_student_and_still_shows_examples(folder):
    async with Classifier.load(folder) as classifier:
        await classifier.tune(student_share=1)
        explanation = await classifier.explain("parcel abcd parcel efgh")
    assert any("The student answered" in each for each in explanation.reasons)
    assert {each.label for each in explanation.answer_examples} == {"shipping"}


async def test_a_rename_keeps_it_and_new_examples_set_it_aside_until_a_refit(folder):
    async with Classifier.load(folder) as classifier:
        share = classifier.info.student_share
        await classifier.rename_label("billing", "money")
        assert (classifier.info.student_share, classifier.info.needs_refit) == (share, False)
        parcels = [
            f"parcel parcel {word}"
            for word in ["one", "two", "three", "four", "five", "six", "seven", "eight"]
        ]
        assert "until a refit" in await classifier.add(parcels, ["parcels"] * len(parcels))
        assert (await classifier.classify(parcels[0])).label == "parcels"
        with pytest.raises(InputError, match="has no student"):
            await classifier.tune(student_share=0.5)
        await classifier.refit(overrides={"student.share": 1})
        assert (await classifier.classify(parcels[0])).label == "parcels"
        assert classifier.info.student_share == 1


@pytest.mark.parametrize("fine_tune", [False, True])
async def test_no_held_out_example_is_measured_by_a_student_that_learnt_from_it(config, fine_tune):
    """The labels are random, and each example has near twins among the unlabelled texts."""
    texts = columns(rows(4, 90, hard=1))[0]
    pool = [f"{text} {word}" for text in texts for word in ("one", "two", "three")]
    settings = config.updated({"student.share": 1, "embedder.finetune": fine_tune})
    classifier = await Classifier.fit(texts, LABELS * 30, config=settings, unlabelled=pool)
    learnt = await classifier.classify_many(texts)
    assert np.mean([each.label for each in learnt] == np.array(LABELS * 30)) > 0.8
    assert classifier.fitted.trace_set.table.right(classifier.fitted.rules).mean() < 0.55


async def test_it_learns_texts_that_fit_no_label(config):
    kinds = [*LABELS, NO_LABEL]
    classifier = await Classifier.fit(
        *columns(rows(0, 80, labels=kinds)),
        config=config.updated({"student.share": 1}),
        unlabelled=columns(rows(1, 240, labels=kinds))[0],
    )
    found = await classifier.classify("weather abcd weather efgh")
    assert (found.label, found.abstention_reason) == (NO_LABEL, "fits_no_label")
    assert sum(found.probabilities.values()) == pytest.approx(1)


async def test_it_stays_off_where_measured_rows_show_a_loss(folder):
    fitted = read_folder(folder)
    student = fitted.model.student
    write_folder(fitted.with_model(student=replace(student, weights=np.roll(student.weights, 1, 1))), folder)
    async with Classifier.load(folder) as classifier:
        await classifier.tune(student_share="auto", traces=await classifier.trace(*columns(NEW)))
        assert classifier.info.student_share == 0


async def test_its_share_falls_to_what_the_measured_rows_support(folder):
    """It swaps two labels. Among the measured rows, its surest 30% all have the third."""
    fitted = read_folder(folder)
    student = fitted.model.student
    swapped = replace(student, weights=student.weights[:, [0, 2, 1]], bias=student.bias[[0, 2, 1]])
    read = list(map(fitted.model.reader.read, TEXTS))
    sureness = [each.sureness for each in swapped.assess(read, [False] * len(read))]
    cut = student.curve.thresholds[30]
    kept = [
        row for row, own in zip(NEW, sureness, strict=True) if own < cut or row[1] == fitted.labels[0].label
    ]
    write_folder(fitted.with_model(student=swapped), folder)
    async with Classifier.load(folder) as classifier:
        before = classifier.info.student_share
        await classifier.tune(student_share="auto", traces=await classifier.trace(*columns(kept)))
        assert 0.25 < classifier.info.student_share < before - 0.1


async def test_an_export_has_it(folder, tmp_path, embedded):
    expected = await Classifier.load(folder).classify_many(TEXTS)
    await export_classifier(folder, tmp_path / "export")
    async with Classifier.load(tmp_path / "export") as exported:
        embedded.clear()
        found = await exported.classify_many(TEXTS)
    assert [each.label for each in found] == [each.label for each in expected]
    assert 0 < len(embedded) < 0.9 * len(TEXTS)


def test_parts_that_do_not_belong_together_are_refused(folder):
    fitted = read_folder(folder)
    student = fitted.model.student
    write_folder(fitted.with_model(student=replace(student, bias=student.bias[1:])), folder)
    with pytest.raises(FolderError, match="student's files"):
        Classifier.load(folder)


@given(st.lists(st.text(max_size=30), min_size=1, max_size=4))
def test_a_texts_buckets_are_sorted_and_ignore_spacing_and_other_texts(texts):
    rows, found = buckets(texts)
    for at, text in enumerate(texts):
        own = found[rows == at]
        assert (np.diff(own) > 0).all()
        assert 0 <= own[0] <= own[-1] < BUCKETS
        assert np.array_equal(own, buckets([f" {text}\n"])[1])
