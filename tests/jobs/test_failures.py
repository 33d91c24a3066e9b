"""A bad row or text becomes an error row; a failing backend stops the job."""

from pathlib import Path

import pytest

from ucpof import BackendError, ScoringError

TEXTS = [f"ticket {number}" for number in range(100)]


def test_a_bad_row_becomes_an_error_row_with_its_place(desk):
    Path("in.jsonl").write_text(
        '{"text": "a"}\n{"text": "", "id": 2}\n{"text": cut\n{"text": "\\u200b"}\n{"text": "b"}'
    )
    assert desk.classify(table="in.jsonl") == 1
    first, empty, cut, invisible, last = desk.rows()
    assert (first["error"], last["error"], desk.scored) == (None, None, ["a", "b"])
    assert (empty["id"], empty["predicted_label"]) == (2, None)
    assert empty["error"] == "in.jsonl, line 2: there is no text in the column 'text'."
    assert cut["error"].startswith("in.jsonl, line 3: '{\"text\": cut' cannot be read as JSON")
    assert invisible["error"] == "in.jsonl, line 4: the text is empty."
    assert empty["error"] in desk.out


@pytest.mark.parametrize("error", [ScoringError("It overflowed."), RuntimeError("It overflowed.")])
def test_a_text_that_always_fails_becomes_an_error_row_wherever_it_stands(desk, error):
    def fault(text):
        if text == "poison":
            raise error

    desk.tickets(["poison", "fine", "poison"])
    desk.fault = fault
    assert desk.classify() == 1
    first, fine, again = (row["error"] for row in desk.rows())
    assert (first[:15], fine, again[:15]) == ("in.csv, line 2:", None, "in.csv, line 4:")
    assert first.endswith("It overflowed.")


def test_a_text_that_fails_once_is_tried_again(desk):
    hiccups = {"ticket 7"}

    def fault(text):
        if text in hiccups:
            hiccups.clear()
            raise ScoringError("Out of memory.")

    desk.tickets(TEXTS)
    desk.fault = fault
    assert (desk.classify(), hiccups) == (0, set())


@pytest.mark.parametrize("error", [BackendError("It is gone."), ScoringError("It is gone.")])
def test_a_model_that_fails_on_everything_stops_the_job_and_loses_no_answer(desk, error):
    def fault(text):
        if len(desk.scored) == 45:
            raise error

    desk.tickets(TEXTS)
    desk.fault = fault
    assert (desk.classify(), desk.files()) == (3, ["in.csv", "out.jsonl.ucpof-job"])
    assert "It is gone." in desk.err
    assert "The same command resumes" in desk.err
    desk.fault = lambda text: None
    assert (desk.classify(), desk.scored) == (0, TEXTS[45:])
    assert [row["text"] for row in desk.rows() if row["predicted_label"]] == TEXTS


def test_a_model_that_cannot_be_loaded_leaves_nothing_behind(desk):
    async def fail(settings):
        raise BackendError("No such model.")

    desk.open_backend = fail
    desk.tickets(TEXTS)
    assert (desk.classify(), desk.files()) == (3, ["in.csv"])
