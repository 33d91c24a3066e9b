"""However a job is stopped, the same command finishes it with the same rows."""

import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.jobs.stand_in import label_of
from ucpof import BackendError
from ucpof.jobs.journal import FORMAT, open_journal
from ucpof.tables import TableOptions, open_table
from ucpof.training.saving import read_folder

TEXTS = [f"ticket {number % 200}{'?' * (number % 2)}" if number % 50 else "" for number in range(250)]
DISTINCT = len(set(TEXTS) - {""})
JOURNAL = "out.jsonl.ucpof-job"

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals or limits.")


def values(name):
    with open_table(name, TableOptions(), print) as table:
        return [row.values for row in table]


def stop_after(desk, count):
    def fault(text):
        if len(desk.scored) == count:
            raise BackendError("The model is gone.")

    desk.fault = fault
    assert desk.classify() == 3
    desk.fault = lambda text: None


@posix_only
@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet", "xlsx"])
def test_a_job_that_is_killed_again_and_again_ends_with_the_rows_of_an_unbroken_one(desk, suffix):
    desk.tickets(TEXTS)
    out = f"out.{suffix}"
    assert desk.classify(out=f"unbroken.{suffix}") == 1
    for point in ("score,50", "score,100", "write,120", "rename", "cleanup"):
        assert desk.classify_apart(out=out, stop=f"SIGKILL,{point}") == -signal.SIGKILL, desk.err
        assert Path(out).exists() == (point == "cleanup")
        assert ("Resuming" in desk.err) == (point != "score,50")
    assert (desk.classify(out=out), desk.scored) == (1, [])
    assert values(out) == values(f"unbroken.{suffix}")
    assert [row["id"] for row in values(out)] == [f"{number:03}" for number in range(len(TEXTS))]
    assert desk.files() == ["in.csv", out, f"unbroken.{suffix}"]


@posix_only
@pytest.mark.parametrize(
    ("stop", "status"), [("SIGINT,score,70", 130), ("SIGTERM,score,70", 143), ("SIGTERM,write,70", 143)]
)
def test_ctrl_c_and_sigterm_end_tidily_and_cost_at_most_the_texts_in_flight(desk, stop, status):
    desk.tickets(TEXTS)
    assert desk.classify_apart("--set=serving.concurrency=6", stop=stop) == status
    assert "The same command resumes" in desk.err
    assert "Traceback" not in desk.err
    assert desk.files() == ["in.csv", JOURNAL]
    assert desk.classify() == 1
    assert len(desk.scored) <= DISTINCT - (70 - 6)
    assert [row["predicted_label"] for row in desk.rows()] == [label_of(t) if t else None for t in TEXTS]


@posix_only
@pytest.mark.parametrize(
    ("out", "distinct", "room", "named"),
    [
        ("out.csv", 250, 60_000, "out.csv.ucpof-job"),
        *((f"out.{s}", 16, 400_000, f"out.{s}:") for s in ("csv", "xlsx")),
    ],
)
def test_a_disk_that_fills_up_gives_a_message_and_the_job_resumes(desk, out, distinct, room, named):
    import resource

    texts = [f"{number % distinct} {'long ' * 500}" for number in range(250)]
    desk.tickets(texts)
    status = desk.classify_apart(
        out=out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    assert (status, Path(out).exists()) == (2, False)
    assert f"Cannot write {named}" in desk.err
    assert "Traceback" not in desk.err
    assert desk.classify(out=out) == 0
    assert len(desk.scored) < distinct
    assert [row["text"] for row in values(out)] == texts


def test_two_runs_cannot_write_one_output(desk):
    desk.tickets(TEXTS)
    with open_journal(Path("out.jsonl")):
        assert desk.classify_apart() == 2
        assert "Another run is writing out.jsonl" in desk.err
        assert JOURNAL in desk.files()
    assert desk.classify() == 1


def test_a_changed_input_is_noticed_and_a_restart_scores_only_new_texts(desk):
    desk.tickets(["a", "b", "c"])
    stop_after(desk, 2)
    desk.tickets(["b", "new", "c"])
    assert (desk.classify(), desk.scored) == (2, [])
    assert "another input" in desk.err
    assert (desk.classify("--restart"), desk.scored) == (0, ["new", "c"])
    assert [row["text"] for row in desk.rows()] == ["b", "new", "c"]


def test_a_changed_classifier_is_noticed_and_a_restart_drops_its_answers(desk, folders):
    desk.tickets(["a", "b", "c"])
    stop_after(desk, 2)
    assert desk.classify(folder=folders / "two") == 2
    assert "another classifier" in desk.err
    assert (desk.classify("--restart", folder=folders / "two"), desk.scored) == (0, ["a", "b", "c"])


def test_other_text_columns_are_noticed(desk):
    desk.tickets(["a", "b", "c"])
    stop_after(desk, 2)
    assert desk.classify("--text-column", "id") == 2
    assert "other text columns" in desk.err


@pytest.mark.parametrize("texts", [["a", "b", "a"], ["a", "new"]])
def test_an_input_that_changes_during_the_run_is_noticed(desk, texts):
    desk.tickets(["a", "b"])
    desk.fault = lambda text: desk.tickets(texts)
    assert (desk.classify(), desk.files()) == (2, ["in.csv", JOURNAL])
    assert "changed while the job ran" in desk.err


def test_a_job_that_was_stored_in_format_1_resumes(desk):
    shutil.copy(Path(__file__).with_name("format_1.ucpof-job"), JOURNAL)
    with closing(sqlite3.connect(JOURNAL)) as database, database:  # It names its classifier "one".
        database.execute(
            "UPDATE facts SET value = ? WHERE value = 'one'", [read_folder(desk.folder).fingerprint]
        )
    Path("in.csv").write_bytes("id,text\n000,où est-il?\n001,poison\n002,not yet\n".encode())
    assert (desk.classify(), desk.scored) == (1, ["not yet"])
    answered, failed, _ = desk.rows()
    assert (answered["predicted_label"], answered["tokens"]) == ("billing", 2)
    assert answered["neighbors"][0]["text"] == "an example"
    assert failed["error"] == "in.csv, line 3: It overflowed."


def test_a_job_from_a_newer_release_is_refused_and_kept(desk):
    desk.tickets(["a", "b", "c"])
    stop_after(desk, 2)
    with closing(sqlite3.connect(JOURNAL)) as database:
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")
    assert (desk.classify("--restart"), desk.files()) == (2, ["in.csv", JOURNAL])
    assert "newer release" in desk.err


def test_a_file_that_is_no_journal_is_named_and_left_alone(desk):
    desk.tickets(["a"])
    Path(JOURNAL).write_text("my own notes\n" * 100)
    assert (desk.classify(), Path(JOURNAL).read_text()) == (2, "my own notes\n" * 100)
    assert f"{JOURNAL} is not an unfinished job" in desk.err
