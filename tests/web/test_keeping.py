"""No label is lost, whatever else happens to the folder."""

import csv
import io
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from tests.sample_data import NEW_TEXTS, TEXTS
from tests.shell import Shell
from tests.web.running import NAMES, TRUTH, until
from ucpof import Classifier, FolderError, ModelLabel, history
from ucpof.web.workspace import Settings


def examples(ui):
    return dict(Classifier.load(ui.folder).examples)


def test_many_labels_make_one_version_and_leave_no_text_in_the_journal(ui):
    until(lambda: ui.work["classifier"])
    rows = [row for _ in range(3) for row in ui.teach(2) if until(lambda: ui.work["current"])]
    ui.stop()
    assert examples(ui) == {row["text"]: TRUTH[row["text"]] for row in rows}
    assert [each.change for each in history(ui.folder)] == ["Fitted.", "Added 6 examples."]
    assert rows[0]["text"].encode() not in (ui.folder / ".page/journal.sqlite").read_bytes()


def test_it_saves_after_a_pause(ui, monkeypatch):
    monkeypatch.setattr("ucpof.web.learner.IDLE_SECONDS", 0)
    [row] = ui.teach(1)
    assert until(lambda: ui.work["classifier"] and examples(ui)) == {row["text"]: TRUTH[row["text"]]}


def test_a_command_that_changes_the_folder_meanwhile_loses_nothing(ui, capsys, tmp_path):
    ui.settled()
    rows = ui.teach(9)
    (tmp_path / "more.csv").write_text(f"text,label\n{NEW_TEXTS[0]},shipping\n")
    Shell(capsys)("add", str(ui.folder), str(tmp_path / "more.csv"))
    Shell(capsys)("labels", str(ui.folder), "rename", "shipping", "delivery")
    until(lambda: [each["label"] for each in ui.work["labels"]] == ["delivery", *NAMES[1:]])
    ui.stop()
    given = {row["text"]: TRUTH[row["text"]] for row in rows} | {NEW_TEXTS[0]: "shipping"}
    assert examples(ui) == {text: label.replace("shipping", "delivery") for text, label in given.items()}


def test_a_label_can_be_taken_back_after_it_was_saved(ui):
    one, other = ui.teach(2)
    ui.settled()
    ui.post("examples", labels={one["key"]: None, other["key"]: ["Account Access"]})
    ui.settled()
    assert examples(ui) == {other["text"]: "account_access"}


def test_a_rollback_sets_labels_aside_and_they_come_back_as_what_they_were(ui):
    ui.settled()
    taught, measured = ui.teach(4), ui.measure(3)
    ui.run("rollback", version=1)
    assert (ui.work["examples"], ui.work["sample"]["rows"], ui.get("fixes")["set_aside"]) == (0, 0, 7)
    ui.post("restore")
    ui.settled()
    assert set(examples(ui)) == {row["text"] for row in taught}
    assert [each.text for each in Classifier.load(ui.folder).validation_rows] == [c["text"] for c in measured]
    assert ui.get("fixes")["set_aside"] == 0


def test_labels_are_taken_while_the_classifier_fails_and_learnt_once_it_works(serve):
    ui = serve(overrides={"embedder.name": "./no/such/model"}).start()
    assert "does not exist" in until(lambda: ui.work["problem"])
    rows = ui.teach(3)
    ui.stop()
    (ui := serve(None)).ended()
    ui.settled()
    assert set(examples(ui)) == {row["text"] for row in rows}


def test_a_label_that_cannot_be_written_is_not_reported_as_saved(ui):
    key = ui.get("cards")["example"][0]["key"]
    with closing(sqlite3.connect(ui.folder / ".page/journal.sqlite")) as database:
        database.execute("ALTER TABLE entries RENAME TO gone")
        reply = ui.http.post("/api/examples", json={"labels": {key: ["billing"]}})
    assert (reply.status_code, ui.work["examples"]) == (500, 0)
    assert "journal.sqlite cannot be written" in reply.json()["error"]


def test_another_file_keeps_the_labels_and_adds_to_the_sample(serve):
    ui = serve(list(TRUTH)[:120]).start()
    ui.teach(4)
    ui.measure(3)
    ui.settled()
    ui.stop()
    (ui := serve(list(TRUTH)[120:])).ended()
    ui.measure(2)
    assert (ui.settled()["outlook"]["rows"], ui.work["examples"]) == (5, 4)
    assert len(list(ui.folder.glob(".page/files/*"))) == 1
    own = csv.DictReader(io.StringIO(ui.http.get(ui.post("export")["link"]).content.decode("utf-8-sig")))
    assert [row["used_to"] for row in own if row["label"] == TRUTH[row["text"]]] == 4 * ["learn"] + 5 * [
        "measure"
    ]


def test_a_fitted_folder_opens_at_once_and_its_model_labels_can_be_confirmed(own_folder, serve):
    fitted = Classifier.load(own_folder).fitted
    taught = tuple(ModelLabel(text, "shipping", "a model", learnt=False) for text in NEW_TEXTS[:2])
    data = replace(fitted.data, other_texts=replace(fitted.data.other_texts, taught=taught))
    Classifier(replace(fitted, data=data)).save(own_folder, overwrite=True)
    (ui := serve(settings=Settings())).ended()
    assert ui.work["examples"] == len(TEXTS)
    first, second = ui.get("fixes")["model_labels"]
    ui.post("examples", labels={first["key"]: first["answer"]})
    assert ui.get("fixes")["model_labels"] == [second]
    ui.stop()
    assert examples(ui)[NEW_TEXTS[0]] == "shipping"
    assert Classifier.load(own_folder).model_labels == taught[1:]


def test_a_folder_is_open_in_one_place_and_a_damaged_journal_is_named(ui, serve):
    with pytest.raises(FolderError, match="Another `ucpof ui` has"):
        serve()
    ui.stop()
    (ui.folder / ".page/journal.sqlite").write_bytes(b"damaged" * 100)
    with pytest.raises(FolderError, match=r"journal\.sqlite is damaged"):
        serve()
