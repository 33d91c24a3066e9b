"""A removed text is in no byte of the folder or the cache."""

import shutil
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import AsyncMock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.leaks import holding, marked
from tests.sample_data import LABELS, NEW_TEXTS, TEXTS
from ucpof import NO_LABEL, Classifier, InputError
from ucpof.data.examples import listing
from ucpof.data.texts import excerpt, text_hash
from ucpof.model.cache import cache_file
from ucpof.training.head import CrossFit
from ucpof.training.saving import read_folder, write_folder
from ucpof.training.summary import without_quotes
from ucpof.training.teaching import _Teaching
from ucpof.web.journal import Entry, Journal

RELEASED = Path(__file__).parents[1] / "fixtures"


def first_words(texts):
    return [text.split()[0] for text in texts]


@pytest.fixture
def fast(tiny_config):
    return tiny_config.updated({"fast_lane.max_loss": "all"})


@pytest.mark.parametrize(("calibration", "validated"), [("ncc", False), ("bc", True), ("dc", False)])
async def test_each_kind_of_text_goes_from_every_file(
    tiny_config, tmp_path, monkeypatch, calibration, validated
):
    monkeypatch.setattr(CrossFit, "is_no_worse", lambda *_: True)
    monkeypatch.setattr(_Teaching, "check", AsyncMock(return_value=(True, "")))
    (texts, labels), rows = marked("example", 30), marked("row", 24)
    unlabelled, strays = marked("free", 40)[0], marked("stray", 4)[0]
    unlabelled[0] += " and so on" * 120
    settings = {
        "decision.calibration": calibration,
        "shots.texts": texts[:2],
        "fitting.written_examples": 0,
    }
    classifier = await Classifier.fit(
        [*texts, texts[3], *strays],
        [*labels, labels[4], *[NO_LABEL] * 4],
        unlabelled=unlabelled,
        validation=rows if validated else None,
        config=tiny_config.updated(settings | {"fitting.traces": 20, "fitting.unlabelled_answers": 4}),
    )
    before = classifier.fitted
    classifier.save(tmp_path)
    probed = [text for text in texts[5:] if text.split()[0] in " ".join(before.model.llm.prompts.probes)]
    answered = before.data.other_texts.taught[0].text
    gone = [texts[0], texts[3], strays[0], unlabelled[0], answered, *probed[:1], *rows[0][:validated]]
    assert bool(probed) == (calibration != "ncc")
    assert holding(tmp_path, *first_words(gone)) >= {"classifier.json", "examples", "other_texts", "traces"}
    vectors = before.data.vectors[0].tobytes(), before.data.unlabelled_vectors[0].tobytes()
    assert len(holding(tmp_path, *vectors)) == 2

    said = await classifier.remove([f"  {text}\n" for text in gone] + ["never seen"])
    classifier.save(tmp_path)
    assert "1 not there" in said
    assert holding(tmp_path, *first_words(gone), *vectors) == set()
    every = [*texts, *strays, *unlabelled, *(rows[0] if validated else ())]
    assert all(holding(tmp_path, word) for word in first_words(set(every) - set(gone)))
    async with Classifier.load(tmp_path) as loaded:
        assert (await loaded.classify(NEW_TEXTS[0])).probabilities
        assert loaded.info.needs_refit
        assert "Nothing changed" in await loaded.remove(gone)
    await classifier.aclose()


async def test_the_head_is_the_one_that_a_fit_without_the_texts_gives(fast, monkeypatch):
    """A word that two texts have is a term of the head, and of the reader's vocabulary."""
    gone, word = ["zebrafish parcel", "my zebrafish is late"], zlib.crc32(b"zebrafish")
    classifier = await Classifier.fit([*TEXTS, *gone], [*LABELS, "shipping", "shipping"], config=fast)
    assert word in classifier.fitted.model.head.terms
    assert word in classifier.fitted.model.reader.vocabulary.counts
    await classifier.remove(gone)
    model, expected = classifier.fitted.model, (await Classifier.fit(TEXTS, LABELS, config=fast)).fitted.model
    assert model.head.terms.tolist() == expected.head.terms.tolist()
    assert model.head.weights == pytest.approx(expected.head.weights, abs=1e-3)
    assert model.reader.vocabulary.counts.keys() == expected.reader.vocabulary.counts.keys()


async def test_a_template_goes_with_the_last_text_that_has_it(fast):
    footed = [f"{TEXTS[at]}. This form was filled in at the Elm Street branch." for at in range(0, 30, 5)]
    classifier = await Classifier.fit([*TEXTS, *footed], [*LABELS, *LABELS[::5]], config=fast)
    await classifier.remove(footed[1:])
    assert len(classifier.fitted.model.reader.boilerplate) == 1
    await classifier.remove(footed[:1])
    assert classifier.fitted.model.reader.boilerplate == ()


@pytest.mark.parametrize("count", [1, 11, 40])
async def test_unlabelled_texts_keep_their_own_vectors_and_neighbors(fast, monkeypatch, count):
    monkeypatch.setattr(CrossFit, "is_no_worse", lambda *_: True)
    texts = marked("free", 40)[0]
    classifier = await Classifier.fit(TEXTS, LABELS, unlabelled=texts, config=fast)
    before = classifier.fitted.data
    assert f"Unlabelled texts: {count} removed" in await classifier.remove(texts[:count])
    after = classifier.fitted.data
    assert after.other_texts.unlabelled == tuple(texts[count:])
    if count > 1:  # Too few are left to learn from.
        assert not after.unlabelled_vectors.size
        return
    assert np.array_equal(after.unlabelled_vectors, before.unlabelled_vectors[1:])
    for at, (old, new) in enumerate(
        zip(before.unlabelled_neighbors[1:], after.unlabelled_neighbors, strict=True)
    ):
        assert new.tolist() == [each - 1 if each else at for each in old]


async def test_a_validation_row_spoils_its_sample_though_a_like_one_stays(fast):
    texts, labels = marked("row", 60)
    rows = [*texts, texts[0].upper()], [*labels, labels[0]]
    classifier = await Classifier.fit(TEXTS, LABELS, validation=rows, config=fast)
    await classifier.tune(max_error=0.5)
    with pytest.warns(UserWarning, match="no longer holds"):
        assert "only in case or punctuation, and stay: 1" in await classifier.remove(texts[:1])
    assert classifier.error_guarantee is None
    await classifier.refit()
    with pytest.raises(InputError, match="no fair sample"):
        await classifier.tune(max_error=0.5)


def test_it_goes_from_the_cache_even_if_the_classifier_never_had_it(ucpof):
    ucpof("suggest", "tickets", "labelled.csv", "--out", "sheet.csv")
    ucpof.write("gone.csv", [[NEW_TEXTS[0]]], ["text"])
    ucpof("add", "tickets", "gone.csv", "--remove", "--dry-run")
    assert holding(cache_file().parent, text_hash(NEW_TEXTS[0]))
    ucpof("add", "tickets", "gone.csv", "--remove")
    assert not holding(cache_file().parent, text_hash(NEW_TEXTS[0]))
    assert holding(cache_file().parent, text_hash(NEW_TEXTS[1]))


def test_what_an_earlier_release_left_of_a_removed_text_goes_too(ucpof):
    traces = read_folder("tickets").trace_set
    ucpof.write("gone.csv", [[text := traces.traces[0].text]], ["text"])
    ucpof("add", "tickets", "gone.csv", "--remove")
    write_folder(replace(read_folder("tickets"), trace_set=traces), "tickets")
    assert holding("tickets", text) == {"traces"}
    ucpof("add", "tickets", "gone.csv", "--remove")
    assert holding("tickets", text) == set()


def test_a_released_folder_no_longer_knows_its_embedder_by_a_removed_example(ucpof):
    [text] = read_folder(shutil.copytree(RELEASED / "classifier-3", "old")).model.encoder.probe_texts
    places = [
        f"--set=embedder.path={RELEASED / 'embedder'}",
        f"--set=model.path={RELEASED / 'language-model'}",
    ]
    said = ucpof("add", "old", ucpof.write("gone.csv", [[text]], ["text"]), "--remove", *places).out
    assert holding("old", text) == set()
    assert ("until you refit" in said) == bool(read_folder("old").model.fine_tuned)
    ucpof("classify", "old", "--text", text, *places)


@pytest.fixture(scope="module")
def fitted(tiny_folder):
    return read_folder(tiny_folder)


@given(st.lists(st.text("ab'\"\\: \n", min_size=1, max_size=90), min_size=2, max_size=4, unique_by=excerpt))
def test_a_summary_quotes_only_the_texts_that_stay(fitted, texts):
    def noting(some):
        lines = [f"{excerpt(text)}: 'billing', but it reads like 'shipping'" for text in some]
        notes = ("Fitted.", *[listing("These look mislabelled:", lines)] * bool(some), "Done.")
        return replace(fitted, notes=notes, summary="\n".join(notes))

    for kept in texts[1:], []:
        found, expected = without_quotes(noting(texts), kept), noting(kept)
        assert (found.summary, found.notes) == (expected.summary, expected.notes)


async def test_a_text_goes_from_what_the_page_keeps_and_other_unsaved_labels_stay(own_folder):
    (copies := own_folder / ".page/files/0123456789abcdef").mkdir(parents=True)
    (copies / "export.csv").write_text(TEXTS[0])
    with closing(Journal(path := own_folder / ".page/journal.sqlite")) as journal:
        journal.write([Entry("example", text[:4], text, ("billing",)) for text in (TEXTS[0], "zebra")])
    async with Classifier.load(own_folder) as classifier:
        await classifier.remove(TEXTS[:1])
        classifier.save(own_folder)
    assert not any(TEXTS[0].encode() in each.read_bytes() for each in own_folder.rglob("*") if each.is_file())
    with closing(Journal(path)) as journal:
        assert [each.text for each in journal.entries] == ["zebra"]
