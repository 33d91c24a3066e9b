"""Progress, the summary and the dry run."""

import re
import sys
from collections import Counter

import pytest

from tests.jobs.stand_in import label_of
from ucpof.jobs import progress
from ucpof.jobs.summary import Summary
from ucpof.training.fitted import ExpectedRates

RATE_AND_TIME_LEFT = r"Scoring: .*/100 \[\d\d:\d\d<\d\d:\d\d, *[\d.]+ ?(texts/s|s/ texts)\]"


def test_the_summary_counts_rows(desk, reflecting_folder):
    texts = ["fine", "fine", "what?", "what??", ""]
    desk.tickets(texts)
    desk.classify(folder=reflecting_folder)
    lines = [" ".join(line.split()) for line in desk.out.splitlines()]
    labels = [f"{label} {n} {n * 25}.0%" for label, n in Counter(map(label_of, texts[:3])).items()]
    expected = [
        "Rows 5",
        "Distinct texts 3",
        "Reflected (trigger rate) 2 50.0%",
        "Accepted 3 75.0%",
        "Abstained 1 25.0%",
        "unsure 1 25.0%",
        "Errors 1",
    ]
    assert set(labels + expected) <= set(lines)


def test_a_job_warns_where_its_texts_are_unlike_those_of_fitting(desk, reflecting_folder):
    desk.tickets([f"ticket {number}?" for number in range(50)])
    desk.classify(folder=reflecting_folder)
    assert "the trigger rate is 100%, where fitting saw 0%" in desk.err
    assert "abstention rate" not in desk.err


@pytest.mark.parametrize(
    ("rows", "abstained", "warned"),
    [(1000, 400, True), (1000, 0, True), (4, 2, False), (100_000, 29_000, False)],
    ids=["far above", "far below", "could be chance", "too small to matter"],
)
def test_only_a_gap_that_is_large_and_sure_is_warned_of(rows, abstained, warned):
    summary = Summary(rows, answered=rows, abstained=abstained)
    expected_rates = ExpectedRates(
        trigger_rate=0, abstention_rate=0.2, skip_rate=0, tokens_per_text=1, texts=1000
    )
    assert len(list(summary.warnings(expected_rates))) == warned


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_the_rate_and_the_time_left(desk, monkeypatch, terminal):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    desk.tickets([f"ticket {number}" for number in range(100)])
    desk.classify()
    assert re.search(RATE_AND_TIME_LEFT, desk.err)
    assert ("\r" in desk.err) == terminal


def test_a_dry_run_scales_up_a_sample_and_writes_nothing(desk):
    desk.tickets([f"three words {number % 500}" for number in range(600)] + [""])
    assert (desk.classify("--dry-run"), desk.files(), len(desk.scored)) == (0, ["in.csv"], 32)
    for words in (
        "Rows: 601, of which 1 cannot",
        "Distinct texts: 500",
        "Tokens: about 1,500",
        "Time: about",
    ):
        assert words in desk.out
